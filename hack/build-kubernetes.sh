#!/usr/bin/env bash
# Builds the servers and kubectl of a Kubernetes release other than the one in go.mod.
# Usage: build-kubernetes.sh VERSION OUTPUT_DIRECTORY [go build flags]
# k8s.io/kubernetes requires its staging modules at v0.0.0, so a temporary module pins each of them to the release.
set -euo pipefail
version=$1 output_directory=$(realpath -m "$2")
shift 2
IFS=. read -r _ minor patch <<<"$version"
ldflags=$("$(dirname "$0")/print-ldflags.sh" "v$version")

temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"
go mod init servers
upstream_go_mod=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@v$version")
go mod edit -require="k8s.io/kubernetes@v$version" \
  $(sed -n "s|^\t\(k8s.io/[a-z-]*\) => ./staging/.*|-replace=\1=\1@v0.$minor.$patch|p" "$upstream_go_mod")

go build -mod=mod -ldflags="$ldflags" "$@" -o "$output_directory/" \
  k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kube-scheduler,kubectl}
