# One MIG instance by profile, and one by size. The sandbox.berth.sh annotations set the simulated usage.
apiVersion: v1
kind: Pod
metadata:
  name: chat
  annotations:
    sandbox.berth.sh/vram-used: 35Gi
spec:
  schedulerName: berth
  containers:
  - name: server
    image: vllm/vllm-openai
    resources:
      limits:
        berth.sh/mig-3g.40gb: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: embedder
  annotations:
    sandbox.berth.sh/vram-used: 6Gi
spec:
  schedulerName: berth
  containers:
  - name: server
    image: vllm/vllm-openai
    resources:
      limits:
        berth.sh/vram: 15Gi
