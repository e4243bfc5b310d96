# For Kubernetes 1.36 and later. List it under an overlay's components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- mutation.yaml
patches:
- path: validation.yaml
