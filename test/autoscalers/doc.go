// Package autoscalers tests Berth with the real Cluster Autoscaler and the real Karpenter, each with its kwok provider.
// Run it with `make test-autoscalers`, which provides a network namespace, because Karpenter listens on every interface.
package autoscalers
