# A camera pipeline and a co-located pod on one Orin Nano.
apiVersion: v1
kind: Pod
metadata:
  name: detector
  annotations:
    berth.sh/deadline-bound: "true"
spec:
  schedulerName: berth
  containers:
  - name: detector
    image: detector
    resources:
      limits: {berth.sh/vram: 2Gi, berth.sh/sm: 4, berth.sh/watts: 9, memory: 3Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: captioner
  annotations:
    # This lets Berth evict the pod if the clock is throttled.
    berth.sh/preemptible: "true"
spec:
  schedulerName: berth
  containers:
  - name: captioner
    image: captioner
    resources:
      limits: {berth.sh/vram: 2Gi, berth.sh/sm: 4, berth.sh/watts: 4, memory: 3Gi}
