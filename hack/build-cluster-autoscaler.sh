#!/usr/bin/env bash
# Builds Cluster Autoscaler with its kwok provider.
# Usage: build-cluster-autoscaler.sh VERSION APIS_VERSION OUTPUT [go build flags]
# `go install` rejects a module that has replace directives, so the build runs in the module's own directory.
set -euo pipefail
version=$1 apis_version=$2 output=$(realpath -m "$3")
shift 3

module=sigs.k8s.io/cluster-autoscaler@$version
go mod download "$module"
source_directory=$(go list -m -f '{{.Dir}}' "$module")

# The module cache is read-only, so the version of the API types is set in a copy of go.mod.
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
install -m 644 "$source_directory"/go.{mod,sum} "$temporary_directory"
go mod edit -require="k8s.io/autoscaler/cluster-autoscaler/apis@$apis_version" "$temporary_directory/go.mod"
go -C "$source_directory" build -modfile="$temporary_directory/go.mod" -mod=mod "$@" -o "$output" ./kwok
