# vLLM takes a fraction of the memory that it sees, so it is told which fraction is its budget.
# vLLM allocates its whole budget, so it gets no right-sizing recommendation.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
      annotations:
        berth.sh/card-selector: berth.sh/vendor=nvidia
    spec:
      schedulerName: berth
      # A Service named vllm would otherwise set VLLM_PORT.
      enableServiceLinks: false
      containers:
      - name: vllm
        image: vllm/vllm-openai
        # Berth sets the variable after the kubelet has expanded $(NAME), so a shell must read it.
        # A tenth is left for the CUDA context and graphs, which vLLM does not count.
        command: [sh, -c]
        args:
        - exec vllm serve Qwen/Qwen3-4B --max-model-len 8192 --gpu-memory-utilization "$(awk "BEGIN {print $BERTH_VRAM_FRACTION * 0.9}")"
        ports:
        - containerPort: 8000
        resources:
          limits:
            berth.sh/vram: 16Gi
