# One model on two nodes of eight cards. Kueue starts both pods of a group, or neither.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  namespace: serving
  name: large-model
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    restartPolicy: RecreateGroupOnPodRestart
    leaderTemplate:
      metadata:
        labels: {app: large-model, role: leader}
      spec:
        schedulerName: berth
        containers:
        - name: server
          image: vllm/vllm-openai
          resources:
            limits: {berth.sh/gpu: 8}
    workerTemplate:
      metadata:
        labels: {app: large-model, role: worker}
      spec:
        schedulerName: berth
        containers:
        - name: server
          image: vllm/vllm-openai
          resources:
            limits: {berth.sh/gpu: 8}
