package throttleeviction

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// tenant is a bound pod with a grant on the card.
type tenant struct {
	pod        *corev1.Pod
	allocation *state.PodAllocation
	// declaredWatts is the sum of berth.sh/watts over the pod's grants on the card, or 0 if one of them declares none.
	declaredWatts int
	// measuredWatts is the power that the agent attributes to the pod, or 0 if it attributes no excess to the pod.
	measuredWatts int
}

func isDeadlineBound(candidate tenant) bool {
	return candidate.allocation.DeadlineBound
}

// isThrottledTenant reports whether candidate has run throughout the current throttling of card, and is not terminating.
func isThrottledTenant(card *v1alpha1.GPUCard, candidate tenant) bool {
	return !candidate.allocation.Terminating && slices.Contains(card.Status.Power.SaggingUnder, candidate.pod.UID)
}

// listTenants returns those of pods that have a grant on card, including terminating pods.
func listTenants(card *v1alpha1.GPUCard, pods []corev1.Pod) []tenant {
	var tenants []tenant
	for index := range pods {
		pod := &pods[index]
		allocation := state.ParseBoundAllocation(pod)
		if allocation == nil {
			continue
		}
		cardGrants := allocation.ListGrantsOnCard(card.Name)
		if len(cardGrants) == 0 {
			continue
		}
		tenants = append(tenants, tenant{
			pod:           pod,
			allocation:    allocation,
			declaredWatts: sumDeclaredWatts(cardGrants),
			measuredWatts: getMeasuredWatts(card, pod),
		})
	}
	return tenants
}

func sumDeclaredWatts(grants []grant.Grant) int {
	sum := 0
	for index := range grants {
		if grants[index].Watts == 0 {
			return 0
		}
		sum += grants[index].Watts
	}
	return sum
}

func getMeasuredWatts(card *v1alpha1.GPUCard, pod *corev1.Pod) int {
	if card.Status.Power == nil {
		return 0
	}
	for _, usage := range card.Status.Power.Overdrawn {
		if usage.PodUID == pod.UID {
			return int(usage.Watts)
		}
	}
	return 0
}
