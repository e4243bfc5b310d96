// Package cache holds the scheduler's allocation state, and everything that is derived from it, under one lock.
//
// Informer events, scheduling cycles and the reservation controllers change the state only through the methods of
// Cache. Each method that frees capacity offers it to the rejected pods that may fit it. Filter and Score do not call the
// Cache; they read the immutable snapshot that PreFilter stored in the Cycle.
//
// # Lock order
//
//  1. The lock of kube-scheduler's scheduling queue.
//  2. The lock of the Cache.
//  3. The locks of informer stores and of the placeholder work queue.
//
// A goroutine that holds one of these locks may acquire only those that follow it. The Cache therefore calls its
// Requeuer only after it has released its lock.
package cache

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/kube/metrics"
	"github.com/berth-sh/berth/pkg/scheduler/queue"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/starvation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Requeuer returns rejected pods to the active part of the scheduling queue.
type Requeuer interface {
	// Activate requeues pods without consulting their queueing hints.
	Activate(pods ...*corev1.Pod)
}

// Options configures a Cache.
type Options struct {
	Pods     corelisters.PodLister
	Requeuer Requeuer
	Clock    clock.PassiveClock
	Logger   klog.Logger
	Metrics  *metrics.Scheduler
	// NominationSlack is how long a preemptor's nomination lasts beyond the grace period of its victims.
	NominationSlack time.Duration
	// PodReservationTimeout is how long capacity stays reserved, without progress, for a pod that cannot preempt.
	PodReservationTimeout time.Duration
	// OnPlaceholderChange, if set, is called with the name of each node whose placeholder pods need an update. It runs
	// under the lock of the Cache, and must not block.
	OnPlaceholderChange func(nodeName string)
}

// Cache is the allocation state of one scheduler process. It is safe for concurrent use.
type Cache struct {
	options Options

	// mu guards the fields below, and the evaluator of every Cycle.
	mu                sync.Mutex
	cluster           *state.Cluster
	planner           *planner.Planner
	starvation        *starvation.Tracker
	unschedulablePods *queue.UnschedulablePods
	// eligibleNodes maps a rejected right-sized pod to the nodes that only Berth's filter rejected.
	eligibleNodes map[types.UID][]string
	// growths contains the tenants that wait to grow or have VRAM reserved for that, by node name and pod UID.
	growths map[string]map[types.UID]*growth
	// quotaSpecs contains the spec of each ResourceQuota, which has no generation that would show a change.
	quotaSpecs map[types.NamespacedName]*corev1.ResourceQuotaSpec
}

// New returns an empty Cache.
func New(options Options) *Cache {
	cluster := state.NewCluster()
	cluster.OnPlaceholderChange = options.OnPlaceholderChange
	clusterPlanner := planner.New(cluster)
	clusterPlanner.LimitNodeEvaluations = true
	return &Cache{
		options:           options,
		cluster:           cluster,
		planner:           clusterPlanner,
		starvation:        starvation.NewTracker(cluster, options.PodReservationTimeout),
		unschedulablePods: queue.NewUnschedulablePods(cluster),
		eligibleNodes:     map[types.UID][]string{},
		growths:           map[string]map[types.UID]*growth{},
		quotaSpecs:        map[types.NamespacedName]*corev1.ResourceQuotaSpec{},
	}
}

// withLock runs action under the lock.
func (c *Cache) withLock(action func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	action()
}

// readWithLock returns the result of read, which runs under the lock.
func (c *Cache) readWithLock[T any](read func() T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return read()
}
