# A KServe InferenceService on a share of a card. Its pods go straight to the scheduler, not through
# Kueue. It uses plain Deployments: Knative rejects schedulerName unless its feature flag is on.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: embeddings
  annotations:
    serving.kserve.io/deploymentMode: RawDeployment
spec:
  predictor:
    schedulerName: berth
    annotations:
      berth.sh/card-selector: berth.sh/vendor=nvidia
    model:
      modelFormat: {name: onnx}
      # KServe picks a runtime's GPU image only for nvidia.com/gpu. Triton has just the one.
      runtime: kserve-tritonserver
      storageUri: pvc://models/embeddings
      resources:
        limits:
          berth.sh/vram: 3Gi
          memory: 8Gi
