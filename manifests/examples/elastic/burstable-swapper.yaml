# The model swapper of home-lab.yaml as a burstable container. It is guaranteed 1Gi, and may use up to 16Gi while no
# other pod has been granted that VRAM.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: swapper
spec:
  selector:
    matchLabels: {app: swapper}
  template:
    metadata:
      labels: {app: swapper}
      annotations:
        sandbox.berth.sh/vram-used: 300Mi
    spec:
      schedulerName: berth
      containers:
      - name: ollama
        image: ollama/ollama
        resources:
          limits:
            berth.sh/vram-min: 1Gi
            berth.sh/vram: 16Gi
