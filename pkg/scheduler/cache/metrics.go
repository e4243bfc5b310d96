package cache

import (
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// reservationKind is the kind label of berth_scheduler_reservations_total.
type reservationKind string

const (
	reservationKindPreemption reservationKind = "preemption"
	reservationKindCompletion reservationKind = "completion"
	reservationKindWorkload   reservationKind = "workload"
	reservationKindRepack     reservationKind = "repack"
)

// releaseReason is the reason label of berth_scheduler_reservation_releases_total.
type releaseReason string

const (
	// releaseReasonExpired is for a preemptor that was not bound within NominationSlack of its victims' exit.
	releaseReasonExpired releaseReason = "expired"
	// releaseReasonStalled is for a completion reservation that made no progress, or whose node became unusable.
	releaseReasonStalled releaseReason = "stalled"
	// releaseReasonUnschedulable is for a pod that no longer fits its nominated node.
	releaseReasonUnschedulable releaseReason = "unschedulable"
	// releaseReasonDisplaced is for a preemptor whose capacity a pod of higher priority has taken.
	releaseReasonDisplaced releaseReason = "displaced"
	// releaseReasonOwner is for a reservation that its Workload or GPURepack has ended.
	releaseReasonOwner releaseReason = "owner"
)

func (c *Cache) countReservation(kind reservationKind) {
	c.options.Metrics.Reservations.WithLabelValues(string(kind)).Inc()
}

func (c *Cache) countRelease(reason releaseReason) {
	c.options.Metrics.ReservationReleases.WithLabelValues(string(reason)).Inc()
}

func (c *Cache) recordPodReservation(kind reservationKind, pod *corev1.Pod, nodeName string) {
	c.countReservation(kind)
	if logger := c.options.Logger.V(2); logger.Enabled() {
		logger.Info("Reserved capacity for pod", "pod", klog.KObj(pod), "node", nodeName, "kind", kind)
	}
}

func (c *Cache) recordPodRelease(reason releaseReason, allocation *state.PodAllocation) {
	c.countRelease(reason)
	if logger := c.options.Logger.V(2); logger.Enabled() {
		logger.Info("Released capacity of pod",
			"pod", klog.KRef(allocation.Namespace, allocation.Name), "node", allocation.NodeName, "reason", reason)
	}
}

// Describe implements prometheus.Collector.
func (c *Cache) Describe(out chan<- *prometheus.Desc) {
	c.options.Metrics.Describe(out)
}

// Collect implements prometheus.Collector. It sends all of the scheduler's metrics.
func (c *Cache) Collect(out chan<- prometheus.Metric) {
	counts := map[state.AllocationState]int{}
	for _, node := range c.ListNodes() {
		for _, allocation := range node.Allocations {
			counts[allocation.State]++
		}
	}
	// The label values are public, and differ from the names of the states.
	labelValues := map[state.AllocationState]string{
		state.Bound:     "bound",
		state.Assumed:   "reserved",
		state.Nominated: "nominated",
		state.Reserved:  "promised",
	}
	for allocationState, labelValue := range labelValues {
		c.options.Metrics.PodAllocations.Send(out, float64(counts[allocationState]), labelValue)
	}
	c.options.Metrics.CollectCounters(out)
}
