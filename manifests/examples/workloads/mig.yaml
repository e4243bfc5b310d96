# A MIG instance by its profile.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  replicas: 1
  # A rolling update would need free VRAM for the old pod and the new one at the same time.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
      annotations:
        sandbox.berth.sh/vram-used: 35Gi
    spec:
      schedulerName: berth
      containers:
      - name: chat
        image: vllm/vllm-openai
        resources:
          limits:
            berth.sh/mig-3g.40gb: 1
---
# By size: on a card in MIG mode, each replica gets the smallest profile that has at least 9Gi.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
spec:
  replicas: 5
  # A rolling update would need free VRAM for the old pod and the new one at the same time.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: embedder}
  template:
    metadata:
      labels: {app: embedder}
      annotations:
        berth.sh/card-selector: berth.sh/mig=true
        sandbox.berth.sh/vram-used: 6Gi
    spec:
      schedulerName: berth
      containers:
      - name: embedder
        image: vllm/vllm-openai
        resources:
          limits:
            berth.sh/vram: 9Gi
