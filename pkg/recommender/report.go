package recommender

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// HasCurrentUsage reports whether a card has a usage report that its agent keeps up to date.
func HasCurrentUsage(status *v1alpha1.GPUCardStatus) bool {
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	isAgentUnavailable := ready != nil && ready.Reason == v1alpha1.ReasonAgentSilent
	// The scheduler's informer drops the Healthy condition while it is True.
	healthy := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionHealthy)
	isHealthy := healthy == nil || healthy.Status == metav1.ConditionTrue
	return status.Usage != nil && !isAgentUnavailable && isHealthy
}

// FindUsage returns a container's usage on a card. It returns nil if there is none, or the card's report may be stale.
func FindUsage(status *v1alpha1.GPUCardStatus, podUID types.UID, containerName string) *v1alpha1.ContainerUsage {
	if !HasCurrentUsage(status) {
		return nil
	}
	for index := range status.Usage.Containers {
		usage := &status.Usage.Containers[index]
		if usage.PodUID == podUID && usage.Container == containerName {
			return usage
		}
	}
	return nil
}

// Add merges the container's usage on one more card. PressureClipped takes precedence over PressureFull.
func (u *RecentUsage) Add(usage *v1alpha1.ContainerUsage) {
	u.Peak = max(u.Peak, size.FromQuantity(&usage.Peak))
	if usage.Pressure != "" && u.Pressure != v1alpha1.PressureClipped {
		u.Pressure = usage.Pressure
	}
}
