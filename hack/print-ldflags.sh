#!/usr/bin/env bash
# Prints the linker flags that strip a program and set its Kubernetes version. Without that version the Kubernetes
# programs report v0.0.0, and kubectl refuses to compare versions.
# Usage: print-ldflags.sh vMAJOR.MINOR.PATCH
set -euo pipefail
version=$1
IFS=. read -r major minor _ <<<"${version#v}"

ldflags="-s -w"
for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
  ldflags+=" -X $package.gitVersion=$version -X $package.gitMajor=$major -X $package.gitMinor=$minor"
done
printf '%s\n' "$ldflags"
