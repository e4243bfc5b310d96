# Beside fragmented.yaml, this pod fits only after a repack.
apiVersion: v1
kind: Pod
metadata:
  name: large
  annotations:
    sandbox.berth.sh/vram-used: 8Gi
spec:
  schedulerName: berth
  containers:
  - name: server
    image: vllm/vllm-openai
    resources:
      limits:
        berth.sh/vram: 9Gi
