// Package queue records what each rejected pod is waiting for, and decides which pod gets the next scheduling attempt
// after a change of the allocation state. The pods themselves stay in kube-scheduler's scheduling queue.
//
// Pods are requeued one at a time, in queue order, and only between scheduling cycles. A change remains in a log until
// no waiting pod that has not been tried for it may fit. Capacity that a requeued pod does not take, for whatever
// reason, is therefore offered to the next pod.
//
// The types of this package are not safe for concurrent use. Package cache owns them, and guards them with its lock.
package queue

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// UnschedulablePods contains the pods that Berth may have rejected, grouped into equivalence classes. A change to a
// node costs at most two fit checks per class, however many pods the class has.
type UnschedulablePods struct {
	cluster *state.Cluster
	pods    map[types.UID]*UnschedulablePod
	classes map[classKey]*equivalenceClass
	changes changeLog
	// outdatedPods contains, in queue order, the rejected pods that need an attempt to refresh their message.
	outdatedPods []*UnschedulablePod

	// cycle is nil between scheduling cycles.
	cycle *schedulingCycle
	// requeuedPod is the last result of TakeNextRequeue until its scheduling cycle begins, or nil.
	requeuedPod *UnschedulablePod
	// addedCount is the number of pods that have been added.
	addedCount int
}

// schedulingCycle is the scheduling cycle that is in progress.
type schedulingCycle struct {
	podUID types.UID
	// firstUnseenSerial is the serial number of the first change that the cycle's snapshots may lack.
	firstUnseenSerial int
	// isPodAdded is true if Add has classified the pod during the cycle.
	isPodAdded bool
}

// UnschedulablePod is the state that is kept between the scheduling cycles of a rejected pod.
type UnschedulablePod struct {
	retryState

	Name types.NamespacedName
	UID  types.UID

	class     *equivalenceClass
	createdAt time.Time
	// sequence orders the pods that were created within one second.
	sequence int
	// isRequeued is true from TakeNextRequeue until the end of the pod's next scheduling cycle, if the pod may fit.
	isRequeued bool
	// requeueCount is the number of the pod's cycles that have followed a change that may have made it schedulable.
	requeueCount int
	// hasNewClass is true from a change of class until the next call of Add.
	hasNewClass bool

	// LastRejection is the last explanation of why the pod fits no card.
	LastRejection Rejection

	// Only the scheduling goroutine uses the remaining fields, so they need no lock.

	// IsRejectionConclusive is true if PostFilter has found that it could not help any other pod of the class either.
	IsRejectionConclusive bool
	// Preemption is the progress of a victim search that takes several cycles.
	Preemption PreemptionProgress
}

// Rejection is the message that a pod was rejected with.
type Rejection struct {
	Message    string
	Reason     fit.Reason
	NodeReason fit.NodeReason
	// IsUnresolvable is true if the pod could preempt no tenant.
	IsUnresolvable bool
	CreatedAt      time.Time
}

// namesConfiguration reports whether the message names the configuration or health of the closest card or its node, and
// not only what other pods use of them.
func (r Rejection) namesConfiguration() bool {
	return !r.Reason.IsResolvableByPreemption() || r.NodeReason.IsUnresolvable()
}

// RequeueCount returns the number of the pod's scheduling cycles, including the current one, that have followed a
// change that may have made it schedulable.
func (p *UnschedulablePod) RequeueCount() int {
	return p.requeueCount
}

// compareQueueOrder orders pods by descending priority, and then oldest first.
func compareQueueOrder(a, b *UnschedulablePod) int {
	if a.class.key.priority != b.class.key.priority {
		return cmp.Compare(b.class.key.priority, a.class.key.priority)
	}
	return cmp.Or(a.createdAt.Compare(b.createdAt), cmp.Compare(a.sequence, b.sequence))
}

// stopWaiting removes pod from the waitingPods of its class or from u.outdatedPods, if it is in either.
func (u *UnschedulablePods) stopWaiting(pod *UnschedulablePod) {
	pod.class.waitingPods = deleteFromSorted(pod.class.waitingPods, pod)
	u.outdatedPods = deleteFromSorted(u.outdatedPods, pod)
}

// deleteFromSorted removes pod, if it is present, from pods, which must be in queue order.
func deleteFromSorted(pods []*UnschedulablePod, pod *UnschedulablePod) []*UnschedulablePod {
	if index, found := slices.BinarySearchFunc(pods, pod, compareQueueOrder); found {
		return slices.Delete(pods, index, index+1)
	}
	return pods
}

// NewUnschedulablePods returns an empty set of pods that wait for capacity in cluster.
func NewUnschedulablePods(cluster *state.Cluster) *UnschedulablePods {
	return &UnschedulablePods{
		cluster: cluster,
		pods:    map[types.UID]*UnschedulablePod{},
		classes: map[classKey]*equivalenceClass{},
	}
}

// IsEmpty reports whether there is no entry.
func (u *UnschedulablePods) IsEmpty() bool {
	return len(u.pods) == 0
}

// Get returns the entry of a pod, or nil.
func (u *UnschedulablePods) Get(uid types.UID) *UnschedulablePod {
	return u.pods[uid]
}

// BeginCycle records that the scheduler has taken a pod from its queue, and has not yet read the cluster's state for
// it. uid is empty for a pod group.
func (u *UnschedulablePods) BeginCycle(uid types.UID) {
	u.cycle = &schedulingCycle{podUID: uid, firstUnseenSerial: u.changes.nextSerial()}
	entry := u.pods[uid]
	if entry == nil {
		return
	}
	u.stopWaiting(entry)
	if u.requeuedPod == entry {
		u.requeuedPod = nil
	}
	// A pod that is requeued for another reason may have a change pending too.
	firstPendingSerial := max(entry.nextSerial, entry.class.nextSerial, u.changes.firstSerial)
	if entry.isRequeued || u.findRelevantChange(entry.class, firstPendingSerial) < u.changes.nextSerial() {
		entry.requeueCount++
	}
}

// EndCycle records that the scheduling cycle has ended, whatever its outcome.
func (u *UnschedulablePods) EndCycle() {
	if u.cycle == nil {
		return
	}
	if entry := u.pods[u.cycle.podUID]; entry != nil && entry.isRequeued {
		// The pod has not been rejected again.
		entry.isRequeued = false
		entry.class.failureCount = 0
	}
	u.cycle = nil
}

// Add returns the entry of a pod that is being scheduled. The pod waits only after RecordRejection. Its LastRejection
// and Preemption are reset if its equivalence class has changed.
func (u *UnschedulablePods) Add(pod *corev1.Pod, pendingPod state.PendingPod, podRequest *request.Request) *UnschedulablePod {
	entry := u.pods[pod.UID]
	if entry == nil {
		u.addedCount++
		entry = &UnschedulablePod{
			Name:      types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name},
			UID:       pod.UID,
			createdAt: pod.CreationTimestamp.Time,
			sequence:  u.addedCount,
		}
		u.pods[pod.UID] = entry
	}
	u.classify(entry, pod, pendingPod, podRequest)
	if entry.hasNewClass {
		entry.hasNewClass = false
		entry.Preemption.Reset()
	}
	entry.IsRejectionConclusive = false
	if u.cycle != nil && u.cycle.podUID == pod.UID {
		u.cycle.isPodAdded = true
	}
	return entry
}

// classify moves entry to the equivalence class of pod. An asynchronous preemption calls it too, so it must not use the
// fields that belong to the scheduling goroutine.
func (u *UnschedulablePods) classify(entry *UnschedulablePod, pod *corev1.Pod, pendingPod state.PendingPod, podRequest *request.Request) {
	key := newClassKey(u.cluster, pod, pendingPod, podRequest)
	if entry.class == nil || entry.class.key != key {
		u.leaveClass(entry)
		if u.classes[key] == nil {
			u.classes[key] = newEquivalenceClass(key, pod, podRequest)
		}
		entry.class = u.classes[key]
		entry.class.podCount++
		entry.retryState = retryState{}
		entry.LastRejection = Rejection{}
		entry.hasNewClass = true
	}
	entry.class.tightenQuota(podRequest)
}

// Reclassify updates the equivalence class of a pod that has been given an allocation. It ignores an unknown pod.
func (u *UnschedulablePods) Reclassify(pod *corev1.Pod) {
	if entry := u.pods[pod.UID]; entry != nil {
		u.classify(entry, pod, entry.class.pendingPod, entry.class.request)
	}
}

// RecordRejection makes the pod of the current cycle wait for changes, and reports whether it did. It does not if Add
// has not been called for the pod during the cycle.
//
// isModeled means that only Berth's filter and the plugins that fit.NodeFilters models have rejected the pod. If the
// rejection is also conclusive, no other pod of the class is requeued for the changes that the cycle has seen.
func (u *UnschedulablePods) RecordRejection(uid types.UID, isModeled bool, now time.Time) (isWaiting bool) {
	entry := u.pods[uid]
	if entry == nil || u.cycle == nil || u.cycle.podUID != uid || !u.cycle.isPodAdded {
		return false
	}
	class := entry.class
	rejected := &entry.retryState
	if isModeled && entry.IsRejectionConclusive {
		rejected = &class.retryState
	}
	entry.nextSerial = u.cycle.firstUnseenSerial
	rejected.nextSerial = u.cycle.firstUnseenSerial
	if entry.isRequeued {
		entry.isRequeued = false
		rejected.recordFailedRequeue(now, class.hasOwnCapacity())
	}
	if index, found := slices.BinarySearchFunc(class.waitingPods, entry, compareQueueOrder); !found {
		class.waitingPods = slices.Insert(class.waitingPods, index, entry)
	}
	return true
}

// Remove deletes the entry of a pod, if there is one.
func (u *UnschedulablePods) Remove(uid types.UID) {
	entry := u.pods[uid]
	if entry == nil {
		return
	}
	delete(u.pods, uid)
	u.leaveClass(entry)
	if u.requeuedPod == entry {
		u.requeuedPod = nil
	}
}

// leaveClass removes entry from its class, if it has one, and deletes a class that becomes empty.
func (u *UnschedulablePods) leaveClass(entry *UnschedulablePod) {
	if entry.class == nil {
		return
	}
	u.stopWaiting(entry)
	entry.class.podCount--
	if entry.class.podCount == 0 {
		delete(u.classes, entry.class.key)
	}
}
