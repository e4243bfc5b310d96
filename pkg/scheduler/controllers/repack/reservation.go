package repack

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Reserver is the part of the scheduler's cache that the controller uses. Each method is atomic.
type Reserver interface {
	// ReserveRepack reserves capacity for pendingPod on nodeName and for a replacement of each of restartedPods, or
	// for none of them. It returns an error if pendingPod already has capacity reserved.
	ReserveRepack(owner state.ReservationOwner, pendingPod *corev1.Pod, nodeName string, restartedPods []*corev1.Pod) error
	// ReserveReplacement reserves capacity for the replacement of pod, with the largest budget within growth that fits.
	// It returns reservation.ErrNoCapacity if not even the minimum fits.
	ReserveReplacement(owner state.ReservationOwner, pod *corev1.Pod, growth *v1alpha1.BudgetGrowth) error
	// ReserveDrain reserves capacity for a replacement of each of pods, or for none of them, on other nodes than
	// owner.DrainedNodeName.
	ReserveDrain(owner state.ReservationOwner, pods []*corev1.Pod) error
	// Release frees the reservations of owner, and requeues the pods that may fit as a result.
	Release(owner types.UID)
	// CountReservedPods returns the number of owner's pods that have capacity reserved and are not bound yet.
	CountReservedPods(owner types.UID) int
	// ListReservedNodes returns the names of the nodes on which owner has reservations.
	ListReservedNodes(owner types.UID) []string
	// FindReplacementGrants returns the grants that are reserved for the replacement of pod.
	FindReplacementGrants(pod *corev1.Pod) []grant.Grant
	// ListAllocations returns the allocations on a node. The caller must not modify them.
	ListAllocations(nodeName string) []*state.PodAllocation
}

func (c *controller) hasReservation(repack *v1alpha1.GPURepack) bool {
	return c.reservedUIDs[repack.Name] == repack.UID
}

func (c *controller) recordReservation(ctx context.Context, repack *v1alpha1.GPURepack) {
	c.reservedUIDs[repack.Name] = repack.UID
	klog.FromContext(ctx).V(2).Info("Reserved capacity for GPURepack",
		"repack", klog.KObj(repack), "pod", klog.KRef(repack.Spec.Pod.Namespace, repack.Spec.Pod.Name))
}

func (c *controller) releaseReservation(ctx context.Context, name string) {
	c.Reserver.Release(c.reservedUIDs[name])
	delete(c.reservedUIDs, name)
	klog.FromContext(ctx).V(2).Info("Released the reservation of GPURepack", "repack", name)
}

// validateRestart returns an error if pods may not be evicted together, or the API server would reject a replacement.
func (c *controller) validateRestart(pods []*corev1.Pod) error {
	if !c.NewPDBChecker().AllowsEviction(pods) {
		return errors.New("a PodDisruptionBudget protects the pods to be restarted")
	}
	for _, pod := range pods {
		quotas, err := c.Quotas.ResourceQuotas(pod.Namespace).List(labels.Everything())
		if err != nil {
			return fmt.Errorf("listing the ResourceQuotas of namespace %s: %w", pod.Namespace, err)
		}
		if quotaName, resourceName, isExceeded := quota.FindExceeded(pod, quotas); isExceeded {
			return fmt.Errorf("ResourceQuota %s is exceeded for %s, so the API server would reject a replacement of pod %s/%s",
				quotaName, resourceName, pod.Namespace, pod.Name)
		}
	}
	return nil
}
