# The service stays as it is.
apiVersion:   v1
kind: Service
--- # the model
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm

spec:
  template:
    spec:
      schedulerName: hami-scheduler # was the default
      containers:
        - name: llm
          args: ["--ctx", '4096']
          resources:
            requests:
              nvidia.com/gpu: 1
            limits:
              cpu: 2

              # One card.
              nvidia.com/gpu: 1
              nvidia.com/gpumem: 8192 # weights and cache
              memory: 8Gi

        # It has no GPU.
        - name: proxy
          command: |
            a

            b

            # the script's own
          image: proxy
        # - name: old

        - {name: flow}
        - name: third
        # about the third

        - name: last
