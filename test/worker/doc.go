// Package worker tests berth-worker with a real API server and a real Podman, on fake Intel cards. Its files have the
// build tag node, because they need root and the namespaces of hack/in-node-namespaces.sh. Run make test-worker.
package worker
