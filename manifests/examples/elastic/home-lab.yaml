# A transcoder, a model swapper and a nightly Job that share one 24 GB card, each with a fixed budget.
# The sandbox.berth.sh annotations set the simulated usage, and have no effect in a real cluster.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: transcoder
spec:
  selector:
    matchLabels: {app: transcoder}
  template:
    metadata:
      labels: {app: transcoder}
      annotations:
        sandbox.berth.sh/vram-used: 1950Mi
    spec:
      schedulerName: berth
      containers:
      - name: jellyfin
        image: jellyfin/jellyfin
        resources:
          limits:
            berth.sh/vram: 4Gi
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: swapper
spec:
  selector:
    matchLabels: {app: swapper}
  template:
    metadata:
      labels: {app: swapper}
      annotations:
        sandbox.berth.sh/vram-used: 300Mi
    spec:
      schedulerName: berth
      containers:
      - name: ollama
        image: ollama/ollama
        resources:
          limits:
            berth.sh/vram: 16Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: night
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  # Remove this line to run the Job every night. The example starts it by hand.
  suspend: true
  jobTemplate:
    spec:
      template:
        metadata:
          annotations:
            sandbox.berth.sh/vram-used: 9Gi
        spec:
          schedulerName: berth
          restartPolicy: OnFailure
          containers:
          - name: index
            image: pytorch/pytorch
            resources:
              limits:
                berth.sh/vram: 10Gi
