# llama.cpp's server. Its use is fixed by the model and the context, which suits right-sizing:
# start generously, and the budget shrinks to what was measured.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llama-cpp
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: llama-cpp}
  template:
    metadata:
      labels: {app: llama-cpp}
      annotations:
        berth.sh/card-selector: berth.sh/vendor=intel
        berth.sh/right-size: auto
    spec:
      schedulerName: berth
      containers:
      - name: server
        # Your copy of llama.cpp's server image. For an NVIDIA card take server-cuda, and change the selector.
        image: llama.cpp:server-intel
        args: [--hf-repo, "Qwen/Qwen3-8B-GGUF:Q4_K_M", --n-gpu-layers, "99", --ctx-size, "8192", --host, 0.0.0.0]
        ports:
        - containerPort: 8080
        resources:
          limits:
            berth.sh/vram: 8Gi
