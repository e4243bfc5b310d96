# Beside workloads/home-lab.yaml on an Arc B580, this pod does not fit, and waits.
apiVersion: v1
kind: Pod
metadata:
  name: image-generator
  annotations:
    berth.sh/card-selector: berth.sh/vendor=intel
spec:
  schedulerName: berth
  containers:
  - name: diffusion
    image: pytorch/pytorch
    resources:
      limits:
        berth.sh/vram: 4Gi
