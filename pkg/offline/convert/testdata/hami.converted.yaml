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
    metadata:
      annotations:
        berth.sh/card-selector: berth.sh/vendor=nvidia
    spec:
      schedulerName: berth # was the default
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: llm
          args: ["--ctx", '4096']
          resources:
            limits:
              cpu: 2

              # One card.
              berth.sh/vram: 8Gi # weights and cache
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
