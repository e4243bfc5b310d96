apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- crd
- rbac
- flowcontrol
- admission
- workloads
