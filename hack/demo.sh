#!/usr/bin/env bash
# Runs the examples in a sandbox, shows the cards, explains a pending pod, and exits.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
export PATH="$PWD/bin:$PATH" KUBECONFIG="$scratch/kubeconfig" KUBECACHEDIR="$scratch/cache"

echo "Starting a real Kubernetes control plane, with simulated cards and kubelets..."
berth-sandbox --fleet manifests/examples/fleets/demo.yaml --kubeconfig "$KUBECONFIG" 2>"$scratch/log" &
sandbox=$!
trap 'kill "$sandbox" 2>/dev/null && wait "$sandbox"; rm -rf "$scratch"' EXIT
until [[ -s $KUBECONFIG ]]; do
  kill -0 "$sandbox" 2>/dev/null || { cat "$scratch/log" >&2; exit 1; }
  sleep 0.2
done

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

show kubectl apply -f manifests/examples/workloads
kubectl wait --for=condition=Available deployment --all --timeout=60s >/dev/null
show kubectl apply -f manifests/examples/one-too-many.yaml
kubectl wait --for=condition=PodScheduled=False pod/image-generator --timeout=60s >/dev/null
# The controller gathers changes for a second before it writes them to a card.
kubectl wait --for=jsonpath='{.status.tenants[0]}' gpucards --all --timeout=60s >/dev/null

show kubectl get gpucards
show kubectl berth cards
show kubectl berth explain image-generator
printf '\nThe cards and their use were simulated. Run "make sandbox" for a cluster that stays up.\n'
