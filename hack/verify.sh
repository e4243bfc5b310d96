#!/usr/bin/env bash
# Fails if `make generate` or `go mod tidy` would change anything.
set -euo pipefail
cd "$(dirname "$0")/.."

generated=(apis config manifests docs pkg/kube)
before=$(mktemp -d)
trap 'rm -rf "$before"' EXIT
cp -R --parents "${generated[@]}" "$before"
make --no-print-directory generate
for dir in "${generated[@]}"; do
  diff -ru "$before/$dir" "$dir" || { echo "Generated files were out of date. They are now current: commit them." >&2 && exit 1; }
done
go mod tidy -diff
go list -m all >/dev/null
