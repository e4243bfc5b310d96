package hooks

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/berth-sh/berth/pkg/scheduler/internal/podlookup"
)

// WaitList requeues the pods that wait for capacity, one at a time.
type WaitList interface {
	// BeginCycle is called when the scheduler has taken a pod from its queue. uid is empty for a pod group.
	BeginCycle(uid types.UID)
	// EndCycle is called before the scheduler takes the next pod.
	EndCycle()
	// RecordRejection reports whether the WaitList will requeue the pod of the current cycle. isModeled means that only
	// Berth's plugin and the plugins that it models have rejected the pod.
	RecordRejection(uid types.UID, isModeled bool) (isWaiting bool)
	// RequeueForNode is called after kube-scheduler's cache has changed in a way that may let a node fit more pods.
	RequeueForNode(nodeName string)
}

// FilterQueueEvents leaves the requeue of the pods that wait only for capacity to waitList. The scheduling queue passes
// pod and node events only to the other rejected pods. pluginName is the name of Berth's plugin.
//
// Reason: for each event, the scheduling queue visits every unschedulable pod, and NodeResourcesFit requeues all of its
// pods after any deletion. With 5,000 such pods, the visit alone costs 10 ms.
//
// Assumptions: kube-scheduler's event handlers read Scheduler.SchedulingQueue for each event, after they have updated
// the cache; a cycle takes its snapshot after Scheduler.NextEntity has returned, and returns a rejected pod to the queue
// before the next call; and the creation or bind of a pod can help only a pod that has pod affinity, topology spread
// constraints or a scheduling group.
func FilterQueueEvents(sched *scheduler.Scheduler, pluginName string, waitList WaitList) {
	filteringQueue := &eventFilteringQueue{
		SchedulingQueue: sched.SchedulingQueue,
		pluginName:      pluginName,
		modeledPlugins:  sets.New(pluginName, names.NodeAffinity, names.NodeResourcesFit, names.NodeUnschedulable, names.TaintToleration),
		waitList:        waitList,
		subscribers:     sets.New[types.UID](),
		addSubscribers:  sets.New[types.UID](),
	}
	sched.SchedulingQueue = filteringQueue

	nextEntity := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		filteringQueue.endCycle()
		entity, err := nextEntity(logger)
		filteringQueue.beginCycle(entity)
		return entity, err
	}

	handleFailure := sched.FailureHandler
	sched.FailureHandler = func(
		ctx context.Context, profile framework.Framework, podInfo *framework.QueuedPodInfo,
		status *fwk.Status, nominatingInfo *fwk.NominatingInfo, start time.Time,
	) {
		pods := profile.SharedInformerFactory().Core().V1().Pods().Lister()
		// The deletion of the pod may have been handled already, and nothing else would unsubscribe it.
		if podlookup.GetPod(pods, podInfo.Pod.Namespace, podInfo.Pod.Name, podInfo.Pod.UID) != nil {
			filteringQueue.recordFailure(podInfo.Pod, status, nominatingInfo)
		}
		handleFailure(ctx, profile, podInfo, status, nominatingInfo, start)
	}
}

// eventFilteringQueue is a scheduling queue that passes pod and node events only to the pods that subscribe to them.
type eventFilteringQueue struct {
	queue.SchedulingQueue
	pluginName     string
	modeledPlugins sets.Set[string]
	waitList       WaitList

	// mu guards the fields below. No other lock is acquired while it is held.
	mu sync.Mutex
	// subscribers contains the members of pod groups, the pod that is being scheduled, and the rejected pods that the
	// WaitList alone cannot requeue.
	subscribers sets.Set[types.UID]
	// addSubscribers contains the subscribers that the creation or bind of another pod may make schedulable.
	addSubscribers sets.Set[types.UID]
	// cyclePodUID identifies the single pod that is being scheduled, until it has been rejected.
	cyclePodUID types.UID
}

// Add implements queue.SchedulingQueue.
func (q *eventFilteringQueue) Add(ctx context.Context, pod *corev1.Pod) {
	if isGroupMember(pod) {
		// A member waits for the other members before its first attempt.
		q.mu.Lock()
		q.subscribe(pod.UID, true)
		q.mu.Unlock()
	}
	q.SchedulingQueue.Add(ctx, pod)
}

// Update implements queue.SchedulingQueue. It requeues a pod whose spec has changed, because the WaitList knows only
// the spec that was rejected.
func (q *eventFilteringQueue) Update(ctx context.Context, oldPod, newPod *corev1.Pod) {
	q.SchedulingQueue.Update(ctx, oldPod, newPod)
	if oldPod.Generation != newPod.Generation {
		q.Activate(klog.FromContext(ctx), map[string]*corev1.Pod{newPod.Name: newPod})
	}
}

// Delete implements queue.SchedulingQueue.
func (q *eventFilteringQueue) Delete(logger klog.Logger, pod *corev1.Pod) {
	q.mu.Lock()
	q.unsubscribe(pod.UID)
	q.mu.Unlock()
	q.SchedulingQueue.Delete(logger, pod)
}

// MoveAllToActiveOrBackoffQueue implements queue.SchedulingQueue. It passes a pod or node event only to its
// subscribers, and to the WaitList.
func (q *eventFilteringQueue) MoveAllToActiveOrBackoffQueue(
	logger klog.Logger, event fwk.ClusterEvent, oldObject, newObject any, preCheck queue.PreEnqueueCheck,
) {
	switch {
	case event == framework.EventAssignedPodAdd || event == framework.EventUnscheduledPodAdd:
		q.moveSubscribers(logger, q.addSubscribers, event, oldObject, newObject, preCheck)
	case event.Resource == fwk.AssignedPod || event.Resource == fwk.Node:
		q.moveSubscribers(logger, q.subscribers, event, oldObject, newObject, preCheck)
		if nodeName := getFreedNode(event, oldObject, newObject); nodeName != "" {
			q.waitList.RequeueForNode(nodeName)
		}
	default:
		q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, oldObject, newObject, preCheck)
	}
}

// moveSubscribers passes an event to those of subscribers that pass preCheck, which may be nil.
func (q *eventFilteringQueue) moveSubscribers(
	logger klog.Logger, subscribers sets.Set[types.UID], event fwk.ClusterEvent, oldObject, newObject any, preCheck queue.PreEnqueueCheck,
) {
	q.mu.Lock()
	hasSubscribers := len(subscribers) > 0
	q.mu.Unlock()
	if !hasSubscribers {
		return
	}
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, oldObject, newObject, func(pod *corev1.Pod) bool {
		q.mu.Lock()
		isSubscriber := subscribers.Has(pod.UID)
		q.mu.Unlock()
		return isSubscriber && (preCheck == nil || preCheck(pod))
	})
}

// getFreedNode returns the name of the node that may fit more pods after a pod or node event, or an empty string.
func getFreedNode(event fwk.ClusterEvent, oldObject, newObject any) string {
	if node, isNode := newObject.(*corev1.Node); isNode {
		return node.Name
	}
	pod, isPod := oldObject.(*corev1.Pod)
	if isPod && (event.ActionType == fwk.Delete || event.ActionType == fwk.UpdatePodScaleDown) {
		return cmp.Or(pod.Spec.NodeName, pod.Status.NominatedNodeName)
	}
	return ""
}

// beginCycle subscribes the pod that the scheduler has taken, so that the queue applies the events of the cycle to the
// pod if it is rejected. entity is nil if the queue is closed.
func (q *eventFilteringQueue) beginCycle(entity framework.QueuedEntityInfo) {
	podInfo, isPod := entity.(*framework.QueuedPodInfo)
	if !isPod || isGroupMember(podInfo.Pod) {
		q.waitList.BeginCycle("")
		return
	}
	q.mu.Lock()
	q.cyclePodUID = podInfo.Pod.UID
	q.subscribe(podInfo.Pod.UID, waitsForOtherPods(podInfo.Pod))
	q.mu.Unlock()
	q.waitList.BeginCycle(podInfo.Pod.UID)
}

// endCycle unsubscribes the pod of the last cycle, unless recordFailure has handled it.
func (q *eventFilteringQueue) endCycle() {
	q.mu.Lock()
	q.unsubscribe(q.cyclePodUID)
	q.mu.Unlock()
	q.waitList.EndCycle()
}

// recordFailure records what pod waits for after a failed scheduling attempt.
func (q *eventFilteringQueue) recordFailure(pod *corev1.Pod, status *fwk.Status, nominatingInfo *fwk.NominatingInfo) {
	fitErr, isFitError := errors.AsType[*framework.FitError](status.AsError())
	if !isFitError || isGroupMember(pod) {
		// The queue retries a group, and a pod that has had an error, after a backoff.
		return
	}
	rejectingPlugins := fitErr.Diagnosis.UnschedulablePlugins.Union(fitErr.Diagnosis.PendingPlugins)
	isModeled := q.modeledPlugins.IsSuperset(rejectingPlugins)
	isWaiting := false
	if isModeled || rejectingPlugins.Has(q.pluginName) {
		isWaiting = q.waitList.RecordRejection(pod.UID, isModeled)
	}
	// A nominated pod also waits for the deletion of its victims.
	hasNoNomination := nominatingInfo.Mode() == fwk.ModeOverride && nominatingInfo.NominatedNodeName == ""

	q.mu.Lock()
	defer q.mu.Unlock()
	if pod.UID != q.cyclePodUID {
		// The pod has been deleted.
		return
	}
	q.cyclePodUID = ""
	if isWaiting && isModeled && hasNoNomination {
		q.unsubscribe(pod.UID)
	} else if rejectingPlugins.Has(names.PodTopologySpread) {
		// A profile's default spread constraints do not appear in the pod's spec.
		q.subscribe(pod.UID, true)
	}
}

// subscribe adds a pod to the subscribers. The caller must hold mu.
func (q *eventFilteringQueue) subscribe(uid types.UID, needsAddEvents bool) {
	q.subscribers.Insert(uid)
	if needsAddEvents {
		q.addSubscribers.Insert(uid)
	}
}

// unsubscribe removes a pod from the subscribers. The caller must hold mu.
func (q *eventFilteringQueue) unsubscribe(uid types.UID) {
	q.subscribers.Delete(uid)
	q.addSubscribers.Delete(uid)
	if q.cyclePodUID == uid {
		q.cyclePodUID = ""
	}
}

func isGroupMember(pod *corev1.Pod) bool {
	return pod.Spec.SchedulingGroup != nil
}

// waitsForOtherPods reports whether the bind of another pod may make a single pod schedulable.
func waitsForOtherPods(pod *corev1.Pod) bool {
	hasPodAffinity := pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAffinity != nil
	return hasPodAffinity || len(pod.Spec.TopologySpreadConstraints) > 0
}
