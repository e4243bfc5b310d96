# Divide H100s only into halves, or not at all.
apiVersion: berth.sh/v1alpha1
kind: GPUPolicy
metadata:
  name: mig-catalog
spec:
  selector:
    matchLabels: {berth.sh/model: h100-80gb, berth.sh/mig: "true"}
  migProfiles: [3g.40gb, 4g.40gb, 7g.80gb]
