package queue

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// RecordNodeChange records that a node may fit more pods than before.
func (u *UnschedulablePods) RecordNodeChange(nodeName string) {
	u.changes.entries = append(u.changes.entries, nodeName)
}

// TakeNextRequeue returns the first pod in queue order that a change may have made schedulable, or whose message is
// outdated. That pod no longer waits. The result is nil if there is no such pod, during a scheduling cycle, and while a
// pod that precedes it has been requeued and not yet scheduled.
//
// Call TakeNextRequeue after recording a change, EndCycle and Remove, and periodically for the backoffs that have ended.
func (u *UnschedulablePods) TakeNextRequeue(now time.Time) *UnschedulablePod {
	if u.cycle != nil {
		return nil
	}
	u.recordQuotaChanges()

	first := u.requeuedPod
	if len(u.outdatedPods) > 0 && precedes(u.outdatedPods[0], first) {
		first = u.outdatedPods[0]
	}
	if pod := u.findFirstPodThatMayFit(first, now); pod != nil {
		first = pod
		first.isRequeued = true
	}
	if first == u.requeuedPod {
		return nil
	}
	u.stopWaiting(first)
	u.requeuedPod = first
	return first
}

// findFirstPodThatMayFit returns the first waiting pod that a change may have made schedulable, if that pod precedes
// limit, and otherwise nil. It deletes the changes that every class has ruled out.
func (u *UnschedulablePods) findFirstPodThatMayFit(limit *UnschedulablePod, now time.Time) *UnschedulablePod {
	if len(u.changes.entries) == 0 {
		return nil
	}
	var first *UnschedulablePod
	minSerial := u.changes.nextSerial()
	for _, class := range u.classes {
		if len(class.waitingPods) == 0 {
			continue
		}
		class.nextSerial = max(class.nextSerial, u.changes.firstSerial)
		if precedes(class.waitingPods[0], limit) {
			if pod := u.findPodToRequeue(class, now); pod != nil && precedes(pod, limit) {
				first = pod
				limit = pod
			}
		}
		minSerial = min(minSerial, class.nextSerial)
	}
	u.changes.deleteBefore(minSerial)
	return first
}

// precedes reports whether pod comes before other in queue order. Every pod precedes nil.
func precedes(pod, other *UnschedulablePod) bool {
	return other == nil || compareQueueOrder(pod, other) < 0
}

// ExpireRequeue stops waiting for the scheduling cycle of the last requeued pod. Call it periodically, because that
// cycle never begins if a PreEnqueue plugin gates the pod.
func (u *UnschedulablePods) ExpireRequeue() {
	u.requeuedPod = nil
}

// RecordConfigurationChange is RecordNodeChange for a change to the configuration of a node or its cards. A waiting pod
// that may now fit the node, and whose message names a configuration, gets an attempt even if other pods take all of
// the capacity.
func (u *UnschedulablePods) RecordConfigurationChange(nodeName string) {
	u.RecordNodeChange(nodeName)
	u.collectOutdatedPods(
		func(class *equivalenceClass) bool { return class.shouldRequeue(u.cluster, u.cluster.Node(nodeName)) },
		Rejection.namesConfiguration,
	)
}

// RecordQuotaEdit records a change to the spec of a ResourceQuota. A waiting pod of namespace whose message names a
// quota gets an attempt even if it still fits no card.
func (u *UnschedulablePods) RecordQuotaEdit(namespace string) {
	u.collectOutdatedPods(
		func(class *equivalenceClass) bool { return class.key.namespace == namespace },
		func(rejection Rejection) bool { return rejection.Reason == fit.QuotaExceeded },
	)
}

// collectOutdatedPods moves to u.outdatedPods the waiting pods of the affected classes whose LastRejection is outdated.
// It resets their LastRejection, so that the next attempt does not reuse its message.
func (u *UnschedulablePods) collectOutdatedPods(isAffected func(*equivalenceClass) bool, isOutdated func(Rejection) bool) {
	for _, class := range u.classes {
		if len(class.waitingPods) == 0 || !isAffected(class) {
			continue
		}
		var remainingPods []*UnschedulablePod
		for _, pod := range class.waitingPods {
			if isOutdated(pod.LastRejection) {
				pod.LastRejection = Rejection{}
				u.outdatedPods = append(u.outdatedPods, pod)
			} else {
				remainingPods = append(remainingPods, pod)
			}
		}
		class.waitingPods = remainingPods
	}
	slices.SortFunc(u.outdatedPods, compareQueueOrder)
}

// findPodToRequeue returns the first waiting pod of class that a change may have made schedulable, or nil. It advances
// the nextSerial of the class and of its pods past the changes that it rules out.
func (u *UnschedulablePods) findPodToRequeue(class *equivalenceClass, now time.Time) *UnschedulablePod {
	endSerial := u.changes.nextSerial()
	class.nextSerial = u.findRelevantChange(class, class.nextSerial)
	if class.nextSerial == endSerial || class.isBackingOff(now) {
		return nil
	}
	minSerial := endSerial
	for _, pod := range class.waitingPods {
		if !pod.isBackingOff(now) {
			if pod.nextSerial > class.nextSerial {
				// The pod has been rejected since the class's first relevant change, so it needs a later one.
				pod.nextSerial = u.findRelevantChange(class, pod.nextSerial)
			}
			if pod.nextSerial < endSerial {
				return pod
			}
		}
		minSerial = min(minSerial, pod.nextSerial)
	}
	class.nextSerial = max(class.nextSerial, minSerial)
	return nil
}

// findRelevantChange returns the serial number of the first change, beginning with startSerial, after which the pods of
// class may be schedulable in the current state. If there is none, it returns the serial number of the next change.
func (u *UnschedulablePods) findRelevantChange(class *equivalenceClass, startSerial int) int {
	for serial := startSerial; serial < u.changes.nextSerial(); serial++ {
		nodeName := u.changes.getEntry(serial)
		if nodeName == quotaChange {
			if serial == class.quotaSerial && class.mayFitQuota() {
				return serial
			}
		} else if class.shouldRequeue(u.cluster, u.cluster.Node(nodeName)) {
			return serial
		}
	}
	return u.changes.nextSerial()
}

// recordQuotaChanges updates the quota limits of the classes, and logs a change for those whose limit has been relaxed.
func (u *UnschedulablePods) recordQuotaChanges() {
	changedNamespaces := u.cluster.TakeQuotaChanges()
	if len(changedNamespaces) == 0 {
		return
	}
	namespaces := sets.New(changedNamespaces...)
	isAnyRelaxed := false
	for _, class := range u.classes {
		if namespaces.Has(class.key.namespace) && class.updateQuota(u.cluster) {
			class.quotaSerial = u.changes.nextSerial()
			isAnyRelaxed = true
		}
	}
	if isAnyRelaxed {
		u.changes.entries = append(u.changes.entries, quotaChange)
	}
}
