// Package resize changes the budgets of running pods. Package scheduling/resize decides each step; this package
// reserves its VRAM, writes it to the pod, and evicts its victims. Like the scheduler's informers, the controller runs
// only in the leader.
package resize

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/kube/metrics"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/controllerutil"
	"github.com/berth-sh/berth/pkg/scheduler/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/resize"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// workerCount is the number of pods whose writes can be in flight.
	workerCount = 16
	// pollPeriod is how often an unfinished resize is evaluated without an event of its pod or node. That covers changes
	// of quotas, PDBs, policies and nominations, and victims that are stuck.
	pollPeriod = 2 * time.Second
)

// Options contains the dependencies and settings of a Controller.
type Options struct {
	Client corev1client.PodsGetter
	// Pods is the store of the scheduler's pod informer.
	Pods     toolscache.Store
	Cache    *cache.Cache
	PDBs     *preemption.PDBTracker
	Recorder events.EventRecorder
	Metrics  *metrics.Scheduler
	Clock    clock.PassiveClock
	// RequestTimeout limits each write and eviction.
	RequestTimeout time.Duration
	// Evict preempts victim for preemptor.
	Evict func(ctx context.Context, preemptor, victim *corev1.Pod) error
	// IsRightSized reports whether right-sizing chooses the budgets of a pod.
	IsRightSized func(pod *corev1.Pod) bool
	// RecommendBudget is called for each container of a right-sized pod that has no resize annotation.
	RecommendBudget resize.RecommendFunc
}

// Controller resizes tenants. It is safe for concurrent use.
type Controller struct {
	options Options
	// cards is the store of the GPUCard informer. Start sets it.
	cards toolscache.Store
	// queue is nil until Start is called.
	queue   atomic.Pointer[controllerutil.Queue[*corev1.Pod]]
	tracker *tracker

	// requestGate is held for reading during each request that changes a pod, and guards isDraining.
	requestGate sync.RWMutex
	isDraining  bool
}

// New returns a Controller that ignores events until Start is called.
func New(options Options) *Controller {
	return &Controller{options: options, tracker: newTracker()}
}

// Start restores the reservations of the pods that are growing, and then reconciles in the background until ctx is
// canceled. Call it once the Cache is complete, and before the first scheduling cycle: the previous leader may have
// evicted pods for a growth, or sent a write that is not committed yet.
func (c *Controller) Start(ctx context.Context, cards toolscache.Store) {
	c.cards = cards
	// The queue receives events from now on, so that none is lost while the tenants are listed.
	queue := controllerutil.NewQueue(c.options.Pods, c.reconcile)
	c.queue.Store(queue)
	c.restoreReservations()
	queue.Start(ctx, workerCount)
}

// restoreReservations reserves VRAM for the tenants that are to grow, in order of priority. It enqueues those tenants,
// the others whose resize is unfinished, and the right-sized ones.
func (c *Controller) restoreReservations() {
	var unsettledTenants []*state.PodAllocation
	for _, node := range c.options.Cache.ListNodes() {
		for _, tenant := range node.Allocations {
			pod := c.options.Cache.GetAllocatedPod(tenant)
			if tenant.State != state.Bound || pod == nil || pod.DeletionTimestamp != nil {
				continue
			}
			isRightSized := c.options.IsRightSized(pod)
			if !resize.IsSettled(pod, tenant.Grants, c.buildSpec(pod, tenant.Grants, isRightSized)) {
				unsettledTenants = append(unsettledTenants, tenant)
			} else if isRightSized {
				c.Enqueue(pod)
			}
		}
	}
	slices.SortFunc(unsettledTenants, resize.CompareTenants)
	for _, tenant := range unsettledTenants {
		c.restoreReservation(tenant)
	}
}

// restoreReservation reserves the VRAM of a tenant's growth if it fits, and leaves the rest to the next reconcile.
func (c *Controller) restoreReservation(tenant *state.PodAllocation) {
	pod := c.options.Cache.GetAllocatedPod(tenant)
	if pod == nil {
		return
	}
	c.tracker.track(pod, true)
	spec := c.buildSpec(pod, tenant.Grants, c.options.IsRightSized(pod))
	c.options.Cache.ReserveResize(c.newRequest(pod, tenant.Revision, spec))
	c.Enqueue(pod)
}

// Enqueue schedules a new decision for a pod.
func (c *Controller) Enqueue(pod *corev1.Pod) {
	c.enqueueKeys(getKey(pod))
}

// ObservePod handles the update or removal of a bound pod. Call it after the Cache has received the same event.
func (c *Controller) ObservePod(pod *corev1.Pod) {
	if _, hasGrant := pod.Annotations[v1alpha1.AnnotationGrant]; !hasGrant {
		return
	}
	c.Enqueue(pod)
	// The pod may have freed VRAM for the others.
	c.enqueueKeys(c.tracker.listUnfinishedKeys(pod.Spec.NodeName)...)
}

// ObserveCard handles the update of a card. Call it after the Cache has received the same event.
func (c *Controller) ObserveCard(card *v1alpha1.GPUCard) {
	c.enqueueKeys(c.tracker.listKeys(card.Spec.NodeName)...)
}

// Drain stops the sending of requests, and returns when those in flight have completed.
func (c *Controller) Drain() {
	c.requestGate.Lock()
	defer c.requestGate.Unlock()
	c.isDraining = true
}

func (c *Controller) enqueueKeys(keys ...string) {
	queue := c.queue.Load()
	if queue == nil {
		return
	}
	for _, key := range keys {
		queue.Add(key)
	}
}

func (c *Controller) buildSpec(pod *corev1.Pod, grants []grant.Grant, isRightSized bool) resize.Spec {
	if isRightSized {
		return resize.BuildSpec(pod, grants, c.options.RecommendBudget)
	}
	return resize.BuildSpec(pod, grants, nil)
}

func (c *Controller) newRequest(pod *corev1.Pod, revision int64, spec resize.Spec) *cache.ResizeRequest {
	return &cache.ResizeRequest{Pod: pod, Revision: revision, Spec: spec, GetCardStatus: c.getCardStatus}
}

func (c *Controller) getCardStatus(cardName string) *v1alpha1.GPUCardStatus {
	card := controllerutil.GetCachedObject[*v1alpha1.GPUCard](c.cards, cardName)
	if card == nil {
		return nil
	}
	return &card.Status
}

func getKey(pod *corev1.Pod) string {
	return toolscache.MetaObjectToName(pod).String()
}
