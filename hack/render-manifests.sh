#!/usr/bin/env bash
# Renders the kustomize bases and install.yaml from the chart. It takes the path of helm.
set -euo pipefail
cd "$(dirname "$0")/.."
helm=$1
notice="# Generated from manifests/chart by \`make generate\`. Do not edit."

# render prints the named templates, with any other arguments passed on to helm.
render() {
  local args=()
  for arg; do
    if [[ $arg == -* ]]; then args+=("$arg"); else args+=("--show-only=templates/$arg.yaml"); fi
  done
  echo "$notice"
  "$helm" template berth manifests/chart --namespace=berth-system --kube-version=1.34.0 "${args[@]}" | sed '/^# Source: /d'
}

render crds >config/crd/generated.yaml
render rbac user-roles >config/rbac/generated.yaml
render admission-{priority,controller,grant,agent,scheduler-name,scheduler-nodes,resize,requests,rewrite,namespaces,workers} device-plugins >config/admission/generated.yaml
render flow-control >config/flowcontrol/generated.yaml
render critical-pods-quota scheduler controller agent metrics >config/workloads/generated.yaml
{
  echo "$notice"
  cat config/namespace.yaml
  sed '/^# Generated from/d' config/{crd,rbac,flowcontrol,admission,workloads}/generated.yaml
} >manifests/install.yaml

render admission-{scheduler-name,rewrite} --api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy >manifests/fill-scheduler-name.yaml
for part in mutation:Mutating validation:Validating; do
  echo "$notice" >"config/fill-scheduler-name/${part%:*}.yaml"
  awk -v RS='\n---\n' "/\nkind: ${part#*:}/ {print \"---\"; print}" manifests/fill-scheduler-name.yaml >>"config/fill-scheduler-name/${part%:*}.yaml"
done
