#!/usr/bin/env bash
# Builds the given programs into $OUT, which is bin unless set. With none it builds all
# that the sandbox needs. Nothing is downloaded but Go modules.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${OUT:-bin}
(($# > 0)) || set -- ./cmd/{berth-{scheduler,controller,agent,sandbox,worker},kubectl-berth} ./hack/etcd k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kube-scheduler,kubectl}

ldflags=$(hack/print-ldflags.sh "$(go list -m -f '{{.Version}}' k8s.io/kubernetes)")

total=$(go list -deps -f '{{if .Stale}}{{.ImportPath}}{{end}}' "$@" | wc -l)
if ((total > 200)); then
  echo "Compiling $((total)) packages, most of them Kubernetes. This takes minutes once; later builds take seconds."
fi
programs=()
for program; do
  if [[ $program == ./cmd/berth-agent ]]; then agent=$program; else programs+=("$program"); fi
done
((${#programs[@]} == 0)) || go build -v -ldflags "$ldflags" -o "$out/" "${programs[@]}" 2>&1 | {
  count=0
  while IFS= read -r line; do
    if [[ ! $line =~ ^[[:alnum:]._~/-]+$ ]]; then
      echo "$line" >&2
    elif ((++count % 100 == 0)); then
      echo "  [$count/$((total))] $line"
    fi
  done
}
# The agent's code is in memory on every node. The tags leave out a WebAssembly runtime, and a
# debug page whose templates keep the linker from dropping unused methods.
[[ -z ${agent:-} ]] || go build -tags nri_no_wasm,grpcnotrace -ldflags "$ldflags" -o "$out/" "$agent"
[[ ! -f $out/kubectl-berth ]] || ln -sf kubectl-berth "$out/kubectl_complete-berth"
echo "Built into $out/."
