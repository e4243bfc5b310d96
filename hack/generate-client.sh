#!/usr/bin/env bash
# Generates the apply configurations, clientset, listers and informers of berth.sh/v1alpha1 into pkg/kube.
set -euo pipefail
cd "$(dirname "$0")/.."

module=github.com/berth-sh/berth
input=$module/apis/v1alpha1
output=pkg/kube
generators=bin/tools/code-generator

go build -o "$generators/" k8s.io/code-generator/cmd/{applyconfiguration,client,lister,informer}-gen
rm -rf "$output"/{applyconfiguration,clientset,listers,informers}

"$generators/applyconfiguration-gen" \
  --output-dir "$output/applyconfiguration" --output-pkg "$module/$output/applyconfiguration" "$input"
"$generators/client-gen" \
  --output-dir "$output/clientset" --output-pkg "$module/$output/clientset" --clientset-name versioned \
  --apply-configuration-package "$module/$output/applyconfiguration" --input-base "$module" --input apis/v1alpha1
"$generators/lister-gen" \
  --output-dir "$output/listers" --output-pkg "$module/$output/listers" "$input"
"$generators/informer-gen" \
  --output-dir "$output/informers" --output-pkg "$module/$output/informers" \
  --versioned-clientset-package "$module/$output/clientset/versioned" --listers-package "$module/$output/listers" "$input"
