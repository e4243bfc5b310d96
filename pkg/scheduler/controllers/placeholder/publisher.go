// Package placeholder makes Berth's reservations visible to the default scheduler.
//
// kube-scheduler ignores the unbound pods of other schedulers, but it counts every pod of its own that has
// status.nominatedNodeName, even a gated one. A placeholder is such a pod, with the requests of a reservation. Unlike a
// taint, a placeholder leaves the rest of the node usable. It also reaches kube-scheduler on the same watch as a
// victim's deletion, so kube-scheduler cannot see the freed capacity first unless that watch is interrupted.
package placeholder

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"
)

// The admission policy berth-placeholders limits these permissions to objects that can never run a container.
//
// +kubebuilder:rbac:groups="",resources=pods,verbs=create,namespace=berth-system
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;create,namespace=berth-system

const (
	// renewPeriod is how long new placeholders get the same owner Job. Each is then replaced by one with a new owner.
	renewPeriod = 30 * time.Second
	// resyncPeriod is how often a node that has reservations is synced, so that its placeholders are renewed in time.
	resyncPeriod = renewPeriod / 3
	// ownerTTL is how long placeholders remain if berth-scheduler stops. It exceeds renewPeriod by enough for a restart
	// of the API server and the leader election that follows.
	ownerTTL = 3 * time.Minute
	// deleteDelay lets a scheduling cycle finish whose snapshot is from before the reserved pod was bound.
	deleteDelay = time.Second

	minRetryDelay  = 100 * time.Millisecond
	requestTimeout = 15 * time.Second
	workerCount    = 8
	// lockCount is the number of mutexes to which the node names are hashed.
	lockCount = 256
)

// Options contains the dependencies of a Publisher.
type Options struct {
	Client kubernetes.Interface
	// Namespace is where the placeholders and their owner Jobs are created.
	Namespace string
	Clock     clock.WithTicker
	// ListReservations returns the current reservations on a node.
	ListReservations func(nodeName string) []Reservation
}

// Publisher keeps one placeholder pod for each reservation.
type Publisher struct {
	client           kubernetes.Interface
	namespace        string
	clock            clock.PassiveClock
	listReservations func(nodeName string) []Reservation
	owner            *ownerJob
	queue            workqueue.TypedRateLimitingInterface[string]
	// nodeLocks serializes the syncs of each node. A node's lock is taken before mu.
	nodeLocks keymutex.KeyMutex

	mu sync.Mutex
	// trackedNodes has an entry for each node that may have placeholders.
	trackedNodes map[string]obsoleteTimes
}

// obsoleteTimes contains the time at which each of a node's placeholders was first found to have no reservation.
type obsoleteTimes map[types.UID]time.Time

// New returns a Publisher. Its workers run after Start.
func New(options Options) *Publisher {
	rateLimiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](minRetryDelay, renewPeriod)
	queueConfig := workqueue.TypedRateLimitingQueueConfig[string]{Clock: options.Clock}
	return &Publisher{
		client:           options.Client,
		namespace:        options.Namespace,
		clock:            options.Clock,
		listReservations: options.ListReservations,
		owner:            &ownerJob{client: options.Client.BatchV1().Jobs(options.Namespace), clock: options.Clock},
		queue:            workqueue.NewTypedRateLimitingQueueWithConfig(rateLimiter, queueConfig),
		nodeLocks:        keymutex.NewHashed(lockCount),
		trackedNodes:     map[string]obsoleteTimes{},
	}
}

// IsPlaceholder reports whether pod is one of Berth's placeholders.
func (p *Publisher) IsPlaceholder(pod *corev1.Pod) bool {
	return pod.Namespace == p.namespace && pod.Labels[Label] != ""
}

// Observe schedules a sync of the node of a placeholder. Call it for each creation, update and deletion of one. The
// sync restores a placeholder that was deleted or lost its nomination, and deletes one that a previous leader left.
func (p *Publisher) Observe(pod *corev1.Pod) {
	nodeName := pod.Annotations[annotationNode]
	p.mu.Lock()
	if _, isTracked := p.trackedNodes[nodeName]; !isTracked {
		p.trackedNodes[nodeName] = obsoleteTimes{}
	}
	p.mu.Unlock()
	p.Enqueue(nodeName)
}

// Enqueue schedules a background update of a node's placeholders. It does not block.
func (p *Publisher) Enqueue(nodeName string) {
	p.queue.Add(nodeName)
}

// Start updates the enqueued nodes in the background until ctx is canceled. Call it once the reservations are restored.
func (p *Publisher) Start(ctx context.Context) {
	context.AfterFunc(ctx, p.queue.ShutDown)
	for range workerCount {
		go p.runWorker(ctx)
	}
}

// Publish returns once the API server has a placeholder for every reservation on the nodes.
func (p *Publisher) Publish(ctx context.Context, nodeNames ...string) error {
	var group errgroup.Group
	group.SetLimit(workerCount)
	for _, nodeName := range slices.Compact(slices.Sorted(slices.Values(nodeNames))) {
		group.Go(func() error { return p.syncNode(ctx, nodeName) })
	}
	return group.Wait()
}

func (p *Publisher) runWorker(ctx context.Context) {
	for {
		nodeName, isShutDown := p.queue.Get()
		if isShutDown {
			return
		}
		if err := p.syncNode(ctx, nodeName); err != nil {
			klog.FromContext(ctx).Error(err, "Failed to update placeholder pods", "node", nodeName)
			p.queue.AddRateLimited(nodeName)
		} else {
			p.queue.Forget(nodeName)
		}
		p.queue.Done(nodeName)
	}
}

// syncNode makes the placeholders of a node match its reservations, and schedules the node's next sync.
func (p *Publisher) syncNode(ctx context.Context, nodeName string) error {
	p.nodeLocks.LockKey(nodeName)
	defer p.nodeLocks.UnlockKey(nodeName) //nolint:errcheck // A hashed mutex never returns an error.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	reservations := p.listReservations(nodeName)
	// The entry is removed before the pods are listed, so that a concurrent Observe is not lost.
	obsoleteSince, mayHavePlaceholders := p.untrackNode(nodeName)
	if len(reservations) == 0 && !mayHavePlaceholders {
		return nil
	}

	obsoleteSince, err := p.reconcilePods(ctx, nodeName, reservations, obsoleteSince)
	mayHavePlaceholders = err != nil || len(reservations) > 0 || len(obsoleteSince) > 0
	if mayHavePlaceholders {
		p.trackNode(nodeName, obsoleteSince)
	}
	if len(obsoleteSince) > 0 {
		p.queue.AddAfter(nodeName, deleteDelay)
	} else if len(reservations) > 0 {
		p.queue.AddAfter(nodeName, resyncPeriod)
	}
	if err != nil {
		return fmt.Errorf("updating the placeholder pods for node %q in namespace %q: %w", nodeName, p.namespace, err)
	}
	return nil
}

func (p *Publisher) trackNode(nodeName string, obsoleteSince obsoleteTimes) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trackedNodes[nodeName] = obsoleteSince
}

func (p *Publisher) untrackNode(nodeName string) (obsoleteSince obsoleteTimes, wasTracked bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	obsoleteSince, wasTracked = p.trackedNodes[nodeName]
	delete(p.trackedNodes, nodeName)
	return obsoleteSince, wasTracked
}
