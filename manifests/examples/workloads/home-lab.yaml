# Three services on one 12 GB card. The sandbox.berth.sh annotations only feed the simulation.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: transcoder
spec:
  replicas: 1
  # A rolling update would need free VRAM for the old pod and the new one at the same time.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: transcoder}
  template:
    metadata:
      labels: {app: transcoder}
      annotations:
        berth.sh/card-selector: berth.sh/vendor=intel
        sandbox.berth.sh/vram-used: 900Mi
    spec:
      schedulerName: berth
      containers:
      - name: transcoder
        image: jellyfin/jellyfin
        resources:
          limits:
            berth.sh/vram: 1536Mi
---
# An 8B model.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm
spec:
  replicas: 1
  # A rolling update would need free VRAM for the old pod and the new one at the same time.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: llm}
  template:
    metadata:
      labels: {app: llm}
      annotations:
        berth.sh/card-selector: berth.sh/vendor=intel
        sandbox.berth.sh/vram-used: 6400Mi
    spec:
      schedulerName: berth
      containers:
      - name: llm
        image: ollama/ollama
        resources:
          limits:
            berth.sh/vram: 7100M
---
# A reranker.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reranker
spec:
  replicas: 1
  # A rolling update would need free VRAM for the old pod and the new one at the same time.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: reranker}
  template:
    metadata:
      labels: {app: reranker}
      annotations:
        berth.sh/card-selector: berth.sh/vendor=intel
        sandbox.berth.sh/vram-used: 1200Mi
    spec:
      schedulerName: berth
      containers:
      - name: reranker
        image: ollama/ollama
        resources:
          limits:
            berth.sh/vram: 1430M
