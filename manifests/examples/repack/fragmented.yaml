# On two 12 GB cards, the Spread policy puts the service and the worker on different cards, so that neither has 9Gi free.
apiVersion: berth.sh/v1alpha1
kind: GPUPolicy
metadata:
  name: spread
spec:
  strategy: Spread
---
apiVersion: v1
kind: Pod
metadata:
  name: service
  annotations:
    sandbox.berth.sh/vram-used: 3Gi
spec:
  schedulerName: berth
  containers:
  - name: server
    image: ollama/ollama
    resources:
      limits:
        berth.sh/vram: 4Gi
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  replicas: 1
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
      annotations:
        berth.sh/preemptible: "true"
        sandbox.berth.sh/vram-used: 3Gi
    spec:
      schedulerName: berth
      containers:
      - name: worker
        image: pytorch/pytorch
        resources:
          limits:
            berth.sh/vram: 4Gi
