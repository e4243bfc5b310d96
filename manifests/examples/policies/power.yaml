# For an Orin Nano in a MAXN mode, which names no wattage.
apiVersion: berth.sh/v1alpha1
kind: GPUPolicy
metadata:
  name: orin-nano-power
spec:
  selector:
    matchLabels: {berth.sh/model: orin-nano}
  powerBudgetWatts: 18
  clock: Pinned
