package hooks

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/utils/clock"
)

// Requeuer returns rejected pods to the active part of kube-scheduler's scheduling queue.
//
// Reason: the framework's own pod and GPUCard events are not sufficient. Its event handlers and Berth's run
// independently, so a queueing hint could read Berth's cache before the change has reached it, and leave the pod
// unschedulable. An event also visits every unschedulable pod, whereas an activation takes constant time.
//
// Assumptions: Activate moves a pod to the active queue regardless of its backoff, and requeues a pod that is being
// scheduled once that attempt has failed.
type Requeuer struct {
	logger klog.Logger
	queue  queue.SchedulingQueue
	clock  clock.WithDelayedExecution

	mu sync.Mutex
	// delayedPods contains the pods whose ActivateAfter has not fired yet.
	delayedPods sets.Set[types.UID]
}

// NewRequeuer returns a Requeuer for the queue of sched.
func NewRequeuer(logger klog.Logger, sched *scheduler.Scheduler, timers clock.WithDelayedExecution) *Requeuer {
	return &Requeuer{logger: logger, queue: sched.SchedulingQueue, clock: timers, delayedPods: sets.New[types.UID]()}
}

// Activate requeues pods without consulting their queueing hints.
func (r *Requeuer) Activate(pods ...*corev1.Pod) {
	if len(pods) == 0 {
		return
	}
	podsByUID := make(map[string]*corev1.Pod, len(pods))
	for _, pod := range pods {
		podsByUID[string(pod.UID)] = pod
	}
	r.queue.Activate(r.logger, podsByUID)
}

// ActivateAfter calls Activate for pod after delay. It does not block. It does nothing while an earlier call for pod is
// pending, because each activation would cost a scheduling cycle.
func (r *Requeuer) ActivateAfter(pod *corev1.Pod, delay time.Duration) {
	r.mu.Lock()
	isPending := r.delayedPods.Has(pod.UID)
	r.delayedPods.Insert(pod.UID)
	r.mu.Unlock()
	if isPending {
		return
	}
	r.clock.AfterFunc(delay, func() {
		r.mu.Lock()
		r.delayedPods.Delete(pod.UID)
		r.mu.Unlock()
		r.Activate(pod)
	})
}

// ListPendingPods returns the pods in the scheduling queue.
func (r *Requeuer) ListPendingPods() []*corev1.Pod {
	pods, _ := r.queue.PendingPods() // The second result is a summary for logs.
	return pods
}
