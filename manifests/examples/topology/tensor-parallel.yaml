# Two model servers that split their models over linked cards.
apiVersion: v1
kind: Pod
metadata:
  name: two-cards
  annotations:
    berth.sh/interconnect: nvlink
spec:
  schedulerName: berth
  containers:
  - name: llm
    image: vllm/vllm-openai
    resources:
      limits:
        berth.sh/gpu: 2
---
apiVersion: v1
kind: Pod
metadata:
  name: four-cards
  annotations:
    berth.sh/interconnect: nvlink
spec:
  schedulerName: berth
  containers:
  - name: llm
    image: vllm/vllm-openai
    resources:
      limits:
        berth.sh/gpu: 4
