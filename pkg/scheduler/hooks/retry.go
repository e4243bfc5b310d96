package hooks

import (
	"context"
	"math"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/scheduler/internal/podlookup"
)

const (
	// FlushDuration is Berth's default for kube-scheduler's flag --pod-max-in-unschedulable-pods-duration. A Retrier
	// reaches each of 6,000 pods sooner.
	FlushDuration = time.Hour
	// RetryPeriod is the interval at which to call Retrier.RetryOldestPod.
	RetryPeriod = 500 * time.Millisecond

	// minRetryAge is how long a rejected pod waits for an event before it is retried without one.
	minRetryAge = queue.DefaultPodMaxInUnschedulablePodsDuration
	// staleStatusDelay gives the informer time to receive a pod's last status.
	staleStatusDelay = time.Second
)

// Retrier retries the rejected pods that no event has requeued, and those whose status may be wrong.
//
// Reason: kube-scheduler flushes every pod that has been unschedulable for five minutes, so its attempts, status writes
// and events grow with the backlog. It also computes a status patch from the informer's copy of the pod, so it skips a
// write that is needed if the informer lacks the previous one.
//
// Assumptions: Scheduler.FailureHandler sets the message of the pod's PodScheduled condition to that of the status, and
// kube-scheduler calls SchedulingQueue.Delete for a pod that has been bound or deleted.
type Retrier struct {
	requeuer *Requeuer
	pods     corelisters.PodLister
	clock    clock.PassiveClock
	// failures contains the last failure of each unbound pod, oldest first.
	failures *lru.Cache[types.UID, failure]
}

type failure struct {
	namespace string
	podName   string
	message   string
	failedAt  time.Time
}

// NewRetrier returns a Retrier that observes the failures of sched.
func NewRetrier(sched *scheduler.Scheduler, requeuer *Requeuer, pods corelisters.PodLister, passiveClock clock.PassiveClock) *Retrier {
	failures, _ := lru.New[types.UID, failure](math.MaxInt) // Only a size below 1 is an error.
	retrier := &Retrier{requeuer: requeuer, pods: pods, clock: passiveClock, failures: failures}
	sched.SchedulingQueue = retryingQueue{SchedulingQueue: sched.SchedulingQueue, retrier: retrier}

	handleFailure := sched.FailureHandler
	sched.FailureHandler = func(
		ctx context.Context, profile framework.Framework, podInfo *framework.QueuedPodInfo,
		status *fwk.Status, nominatingInfo *fwk.NominatingInfo, start time.Time,
	) {
		retrier.recordFailure(podInfo.Pod, status.Message())
		handleFailure(ctx, profile, podInfo, status, nominatingInfo, start)
	}
	return retrier
}

// recordFailure records the message that is about to be written to the status of pod.
func (r *Retrier) recordFailure(pod *corev1.Pod, message string) {
	currentPod := podlookup.GetPod(r.pods, pod.Namespace, pod.Name, pod.UID)
	if currentPod == nil {
		return
	}
	previous, hasFailed := r.failures.Peek(pod.UID)
	if hasFailed && message != previous.message && getSchedulingMessage(currentPod) != previous.message {
		r.requeuer.ActivateAfter(currentPod, staleStatusDelay)
	}
	r.failures.Add(pod.UID, failure{namespace: pod.Namespace, podName: pod.Name, message: message, failedAt: r.clock.Now()})
}

// RetryOldestPod requeues the pod whose last attempt is the oldest, if that attempt was at least five minutes ago.
func (r *Retrier) RetryOldestPod() {
	uid, oldest, found := r.failures.GetOldest()
	if !found || r.clock.Since(oldest.failedAt) < minRetryAge {
		return
	}
	r.failures.Remove(uid)
	if pod := podlookup.GetPod(r.pods, oldest.namespace, oldest.podName, uid); pod != nil {
		r.requeuer.Activate(pod)
	}
}

// retryingQueue is a scheduling queue that removes bound and deleted pods from a Retrier.
type retryingQueue struct {
	queue.SchedulingQueue
	retrier *Retrier
}

// Delete implements queue.SchedulingQueue.
func (q retryingQueue) Delete(logger klog.Logger, pod *corev1.Pod) {
	q.retrier.failures.Remove(pod.UID)
	q.SchedulingQueue.Delete(logger, pod)
}
