# Reserve VRAM for a display on Arc B580s, and let at most four pods share one.
apiVersion: berth.sh/v1alpha1
kind: GPUPolicy
metadata:
  name: desktop-card
spec:
  selector:
    matchLabels: {berth.sh/model: arc-b580}
  reserved: 1Gi
  maxTenants: 4
