package recommender

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// IsOverusedByOthers reports whether other processes have used VRAM that the budgets on card depend on. If so, a crash
// of the pod with this UID does not show that its own budget is too small.
func IsOverusedByOthers(card *v1alpha1.GPUCard, podUID types.UID) bool {
	usage := card.Status.Usage
	hardware := card.Status.Hardware
	// On a card in MIG mode, no process can use the memory of another instance.
	if usage == nil || hardware == nil || len(hardware.MIGProfiles) > 0 {
		return false
	}
	requiredVRAM := size.FromQuantity(&usage.Ungranted)
	for index := range card.Status.Tenants {
		tenant := &card.Status.Tenants[index]
		budget := size.FromQuantity(&tenant.Budget)
		if tenant.UID == podUID {
			requiredVRAM += budget
		} else {
			requiredVRAM += max(budget, sumUnclippedPeaks(usage, tenant.UID))
		}
	}
	return requiredVRAM > size.FromCard(card)
}

// sumUnclippedPeaks sums the peaks of a pod's containers, except for those that reached their cap. Under the kernel's
// cap, the excess spills to RAM and uses no VRAM.
func sumUnclippedPeaks(usage *v1alpha1.Usage, podUID types.UID) size.Bytes {
	var sum size.Bytes
	for index := range usage.Containers {
		container := &usage.Containers[index]
		if container.PodUID == podUID && container.Pressure != v1alpha1.PressureClipped {
			sum += size.FromQuantity(&container.Peak)
		}
	}
	return sum
}
