package plugin

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/pkg/scheduler/controllers/placeholder"
	"github.com/berth-sh/berth/pkg/scheduling/contention"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// listPlaceholderReservations returns the capacity on a node that the default scheduler must not use.
func (s *sharedState) listPlaceholderReservations(nodeName string) []placeholder.Reservation {
	if s.schedulerNames.Has(corev1.DefaultSchedulerName) {
		// This process is the default scheduler.
		return nil
	}
	node := s.cache.Node(nodeName)
	var reservations []placeholder.Reservation
	for _, allocation := range node.Allocations {
		if !allocation.NeedsPlaceholder() {
			continue
		}
		if allocation.Reservation != nil {
			reservations = append(reservations, newOwnerReservation(allocation))
			continue
		}
		if pod, err := s.pods.Pods(allocation.Namespace).Get(allocation.Name); err == nil {
			reservations = append(reservations, s.newPodReservation(pod))
		}
	}
	if node.FreeResources.Pods > 0 {
		// A placeholder without requests reserves only a pod slot, which matters only if it is the node's last.
		return slices.DeleteFunc(reservations, hasNoRequests)
	}
	return reservations
}

func hasNoRequests(reservation placeholder.Reservation) bool {
	return len(reservation.Requests) == 0 && len(reservation.HostPorts) == 0
}

// newPodReservation returns the Reservation for an existing pod. It has the pod's own priority, so that it yields to
// the same pods as the pod would under a single scheduler.
func (s *sharedState) newPodReservation(pod *corev1.Pod) placeholder.Reservation {
	priorityClassName := pod.Spec.PriorityClassName
	if priorityClassName != "" && !s.cache.HasPriorityClass(priorityClassName) {
		// The API server would reject a placeholder that names a deleted PriorityClass.
		priorityClassName = placeholder.PriorityClassName
	}
	return placeholder.Reservation{
		Description:       fmt.Sprintf("Pod %s/%s", pod.Namespace, pod.Name),
		PriorityClassName: priorityClassName,
		Requests:          contention.ListNodeRequests(pod),
		HostPorts:         contention.ListHostPorts(pod),
	}
}

// newOwnerReservation returns the Reservation for one pod of a Workload or GPURepack. The pod may not exist yet.
func newOwnerReservation(allocation *state.PodAllocation) placeholder.Reservation {
	requests := corev1.ResourceList{}
	if milliCPU := allocation.HostResources.MilliCPU; milliCPU > 0 {
		requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)
	}
	if memory := allocation.HostResources.Memory; memory > 0 {
		requests[corev1.ResourceMemory] = *resource.NewQuantity(int64(memory), resource.BinarySI)
	}
	owner := allocation.Reservation.Owner
	return placeholder.Reservation{
		Description:       owner.Kind + " " + owner.Name,
		PriorityClassName: placeholder.PriorityClassName,
		Requests:          requests,
	}
}
