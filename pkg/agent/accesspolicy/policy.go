// Package accesspolicy decides whether a pod needs a grant to use the NVIDIA cards of a node. NVIDIA's container runtime
// otherwise injects the cards into any container that requests them, as every CUDA image does by default.
package accesspolicy

import (
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Policy is the access policy of one node. It is safe for concurrent use.
type Policy struct {
	exemptNamespaces sets.Set[string]
	isEnforced       atomic.Bool
}

// New returns a Policy that exempts extraNamespaces, the system namespace, and the namespaces in which NVIDIA's
// instructions install its node components. Those components request the cards in order to manage them.
func New(extraNamespaces []string, isEnforced bool) *Policy {
	policy := &Policy{exemptNamespaces: sets.New(
		metav1.NamespaceSystem,
		"gpu-operator",
		"gpu-operator-resources",
		"nvidia-gpu-operator",
		"nvidia-device-plugin",
		"nvidia-dra-driver-gpu",
		"dra-driver-nvidia-gpu",
	)}
	policy.exemptNamespaces.Insert(extraNamespaces...)
	policy.isEnforced.Store(isEnforced)
	return policy
}

// RequiresGrant reports whether a pod in namespace gets NVIDIA cards only through a grant.
func (p *Policy) RequiresGrant(namespace string) bool {
	return p.isEnforced.Load() && !p.exemptNamespaces.Has(namespace)
}

// IsEnforced reports whether any namespace requires a grant.
func (p *Policy) IsEnforced() bool {
	return p.isEnforced.Load()
}

// Apply updates the policy with decision, and reports whether the policy has changed.
func (p *Policy) Apply(decision Decision) (hasChanged bool) {
	if decision == KeepCurrent {
		return false
	}
	isEnforced := decision == Enforce
	wasEnforced := p.isEnforced.Swap(isEnforced)
	return wasEnforced != isEnforced
}
