apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
spec:
  replicas: 40
  selector:
    matchLabels: {app: embedder}
  template:
    metadata:
      labels: {app: embedder}
    spec:
      schedulerName: berth
      nodeSelector: {node.kubernetes.io/instance-type: g6.12xlarge}
      containers:
      - name: embedder
        image: ollama/ollama
        resources:
          requests: {cpu: 2, memory: 8Gi}
          limits: {berth.sh/vram: 7Gi}
