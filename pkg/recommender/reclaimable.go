package recommender

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Allocation is what one container of a running pod is granted.
type Allocation struct {
	// VRAM is the sum over the container's cards.
	VRAM        size.Bytes
	IsMIG       bool
	IsWholeCard bool
}

// ReadAllocation returns a container's allocation. It is zero unless the pod has a grant and has not finished.
func ReadAllocation(pod *corev1.Pod, containerName string) Allocation {
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	if err != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return Allocation{}
	}
	return SumAllocation(record.Grants, containerName)
}

// SumAllocation returns the allocation of the named container in a pod's grants.
func SumAllocation(grants []grant.Grant, containerName string) Allocation {
	var allocation Allocation
	for _, granted := range grants {
		if granted.Container != containerName {
			continue
		}
		allocation.VRAM += granted.VRAM
		allocation.IsMIG = allocation.IsMIG || granted.IsMIG()
		allocation.IsWholeCard = granted.Exclusive
	}
	return allocation
}

// ComputeReclaimable returns how much less the container would be guaranteed with the recommendation of its WorkingSet.
// The result is relative to the grant instead of the limit, because right-sizing may already have lowered the grant.
func (a Allocation) ComputeReclaimable(status *v1alpha1.WorkingSetStatus) size.Bytes {
	if status.Recommended == nil {
		return 0
	}
	granted := a.VRAM
	if a.IsMIG && status.Limit != nil {
		// An instance is the limit rounded up to a profile, and the recommendation would be rounded up too. Only the
		// part up to the limit is therefore reclaimable, and nothing is if the instance is already below the limit.
		limit := size.FromQuantity(status.Limit)
		if granted < limit {
			return 0
		}
		granted = limit
	}
	if status.RecommendedMin != nil && !a.IsMIG {
		return max(0, granted-size.FromQuantity(status.RecommendedMin))
	}
	return max(0, granted-size.FromQuantity(status.Recommended))
}
