// Package request parses and validates what a pod requests from Berth. It rejects every limit and annotation that it
// does not fully understand, because a request that is misread or ignored would bypass accounting.
package request

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/topology"
)

// Request is everything that a pod requests from one node. It must not be modified after Parse returns it; the With*
// methods return modified copies.
type Request struct {
	// Sidecars has the card requests of the sidecar containers, which run from their start until the pod ends.
	// The hardest to place is first.
	Sidecars []CardRequest
	// Phases has groups of card requests that never run at the same time: one for the app containers, and one for each
	// init container. The largest phase is first, so that the others can reuse its capacity. Within a phase, the
	// hardest request to place is first.
	Phases [][]CardRequest

	// Selector is nil if the pod accepts any card.
	Selector labels.Selector
	// Preference selects the cards that the pod prefers among those that fit. It is nil if the pod has no preference.
	Preference labels.Selector
	// Interconnect is the minimum level between any two cards of a container. The zero value accepts any cards.
	Interconnect topology.Level
	// SameCard requires all containers to be placed on one card.
	SameCard bool
	Flags    grant.Flags
	// ExcludedWorkload is the key of the pod's workload if some card excludes that workload, and otherwise empty.
	ExcludedWorkload string
	// Quota is nil unless a ResourceQuota could prevent a placement on some card.
	Quota *quota.Limit
	// MemoryRequest is the pod's RAM request without overhead. It must cover any budget in unified memory.
	MemoryRequest size.Bytes
	// HostResources is the CPU and memory that the pod uses on its node.
	HostResources Resources

	signature Signature
}

// ListCardRequests returns all card requests, in the order in which they are placed.
func (r *Request) ListCardRequests() []CardRequest {
	cardRequests := slices.Clone(r.Sidecars)
	for _, phase := range r.Phases {
		cardRequests = append(cardRequests, phase...)
	}
	return cardRequests
}

// ListPeakCardRequests returns the card requests of the sidecars and the largest phase, the hardest to place first.
func (r *Request) ListPeakCardRequests() []CardRequest {
	cardRequests := slices.Clone(r.Sidecars)
	if len(r.Phases) > 0 {
		cardRequests = append(cardRequests, r.Phases[0]...)
	}
	slices.SortStableFunc(cardRequests, compareCardRequests)
	return cardRequests
}

// CardRequestCount returns the length of ListCardRequests without allocating.
func (r *Request) CardRequestCount() int {
	count := len(r.Sidecars)
	for _, phase := range r.Phases {
		count += len(phase)
	}
	return count
}

// RequiresIsolation reports whether the pod is deadline-bound or requests an SM partition.
func (r *Request) RequiresIsolation() bool {
	return r.Flags.DeadlineBound || hasSMPartition(r.Sidecars) || slices.ContainsFunc(r.Phases, hasSMPartition)
}

func hasSMPartition(cardRequests []CardRequest) bool {
	return slices.ContainsFunc(cardRequests, func(cardRequest CardRequest) bool { return cardRequest.SMCount > 0 })
}

// WithBudget returns a copy of the request in which a container has the given budget on each of its cards.
func (r *Request) WithBudget(containerName string, budget size.Bytes) *Request {
	result := *r
	result.Sidecars = cloneWithBudget(r.Sidecars, containerName, budget)
	result.Phases = nil
	for _, phase := range r.Phases {
		result.Phases = append(result.Phases, cloneWithBudget(phase, containerName, budget))
	}
	result.sortCardRequests()
	result.signature = result.computeSignature()
	return &result
}

func cloneWithBudget(cardRequests []CardRequest, containerName string, budget size.Bytes) []CardRequest {
	cloned := slices.Clone(cardRequests)
	for index := range cloned {
		if cloned[index].Container == containerName {
			cloned[index].VRAM = budget
		}
	}
	return cloned
}

// WithGrantedBudgets returns the request with each budget lowered to what right-sizing granted the container.
func (r *Request) WithGrantedBudgets(grants []grant.Grant) *Request {
	result := r
	for _, cardRequest := range r.ListCardRequests() {
		index := slices.IndexFunc(grants, func(granted grant.Grant) bool {
			return granted.Container == cardRequest.Container
		})
		if index >= 0 && grants[index].VRAM < cardRequest.VRAM {
			result = result.WithBudget(cardRequest.Container, max(size.Mi, grants[index].VRAM))
		}
	}
	return result
}

// WithQuota returns a copy of the request with Quota set to limit, which may be nil.
func (r *Request) WithQuota(limit *quota.Limit) *Request {
	result := *r
	result.Quota = limit
	result.signature = result.computeSignature()
	return &result
}

// WithInterconnect returns a copy of the request with Interconnect set to level.
func (r *Request) WithInterconnect(level topology.Level) *Request {
	result := *r
	result.Interconnect = level
	result.signature = result.computeSignature()
	return &result
}

// IsPreferred reports whether a card with these labels satisfies Preference. Without a preference, every card does.
func (r *Request) IsPreferred(cardLabels labels.Set) bool {
	return r.Preference == nil || r.Preference.Matches(cardLabels)
}

// WithExcludedWorkload returns a copy of the request with ExcludedWorkload set to workloadKey.
func (r *Request) WithExcludedWorkload(workloadKey string) *Request {
	result := *r
	result.ExcludedWorkload = workloadKey
	result.signature = result.computeSignature()
	return &result
}

// sortCardRequests establishes the order that Sidecars and Phases document.
func (r *Request) sortCardRequests() {
	slices.SortStableFunc(r.Sidecars, compareCardRequests)
	for _, phase := range r.Phases {
		slices.SortStableFunc(phase, compareCardRequests)
	}
	slices.SortStableFunc(r.Phases, comparePhases)
}
