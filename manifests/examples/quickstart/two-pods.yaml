# Two pods that share one 12 GB card. The sandbox.berth.sh annotations set the simulated usage, and a real cluster ignores them.
apiVersion: v1
kind: Pod
metadata:
  name: llm
  annotations:
    berth.sh/card-selector: berth.sh/vendor=intel
    sandbox.berth.sh/vram-used: 6400Mi
spec:
  schedulerName: berth
  containers:
  - name: server
    image: ollama/ollama
    resources:
      limits:
        berth.sh/vram: 8Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: transcoder
  annotations:
    berth.sh/card-selector: berth.sh/vendor=intel
    sandbox.berth.sh/vram-used: 900Mi
spec:
  schedulerName: berth
  containers:
  - name: jellyfin
    image: jellyfin/jellyfin
    resources:
      limits:
        berth.sh/vram: 2Gi
