// Package driverupgrade evicts the tenants of NVIDIA cards from a node whose driver the GPU Operator is replacing. The
// Operator removes only the pods that request its own resources, and cannot unload a driver that other pods use.
package driverupgrade

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/core/gpuoperator"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/kube/eventhandler"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxRestartDuration is how long the driver pod may pause the driver's clients for a restart that keeps the driver.
const maxRestartDuration = 5 * time.Minute

// Reconciler reconciles the Nodes whose driver is being replaced.
type Reconciler struct {
	client  client.Reader
	pods    *podcache.Cache
	evictor *eviction.Evictor
	clock   clock.PassiveClock

	mu sync.Mutex
	// drainTimes has, by node name, the time from which the node's tenants must be evicted. It is derived from the
	// sequence of a Node's states, because the state that announces an unload lasts only for one of the Operator's
	// reconciles.
	drainTimes map[string]time.Time
}

// NewReconciler returns a Reconciler.
func NewReconciler(cachedClient client.Reader, pods *podcache.Cache, evictor *eviction.Evictor, clock clock.PassiveClock) *Reconciler {
	return &Reconciler{client: cachedClient, pods: pods, evictor: evictor, clock: clock, drainTimes: map[string]time.Time{}}
}

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("driver-upgrade").
		Watches(&corev1.Node{}, eventhandler.New(r.handleNodeEvent)).
		Complete(r)
}

func (r *Reconciler) handleNodeEvent(oldNode, newNode *corev1.Node, queue eventhandler.Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if newNode == nil {
		delete(r.drainTimes, oldNode.Name)
		return
	}
	drainTime, needsDrain := r.computeDrainTimeLocked(oldNode, newNode)
	if !needsDrain {
		delete(r.drainTimes, newNode.Name)
		return
	}
	r.drainTimes[newNode.Name] = drainTime
	queue.Add(reconcile.Request{Name: newNode.Name})
}

// computeDrainTimeLocked reports whether the Operator needs to unload the driver of newNode, and from when. oldNode may
// be nil. The Operator cordons a node first, so an uncordon by an administrator ends the evictions.
func (r *Reconciler) computeDrainTimeLocked(oldNode, newNode *corev1.Node) (drainTime time.Time, needsDrain bool) {
	if !newNode.Spec.Unschedulable {
		return time.Time{}, false
	}
	now := r.clock.Now()
	oldDrainTime, hasOldDrainTime := r.drainTimes[newNode.Name]
	switch gpuoperator.ParseMaintenance(newNode.Labels) {
	case gpuoperator.Draining, gpuoperator.UpgradeFailed:
		return now, true
	case gpuoperator.ClientsPaused:
		// The driver pod pauses the clients on every start, and then cordons the node only if it must unload the driver.
		// An earlier cordon may be an administrator's.
		switch {
		case oldNode != nil && !oldNode.Spec.Unschedulable:
			return now, true
		case hasOldDrainTime:
			return oldDrainTime, true
		default:
			return now.Add(maxRestartDuration), true
		}
	case gpuoperator.RestartingDriverPod:
		// Without a drain first, the Operator restarts its pod with the same driver, and workloads keep running.
		return oldDrainTime, hasOldDrainTime && !oldDrainTime.After(now)
	case gpuoperator.NoMaintenance, gpuoperator.ReconfiguringMIG:
	}
	return time.Time{}, false
}

func (r *Reconciler) findDrainTime(nodeName string) (drainTime time.Time, exists bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	drainTime, exists = r.drainTimes[nodeName]
	return drainTime, exists
}

// Reconcile evicts the tenants of a node's NVIDIA cards. It is repeated until the upgrade ends, which also covers a pod
// that is bound late.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	drainTime, exists := r.findDrainTime(request.Name)
	if !exists {
		return reconcile.Result{}, nil
	}
	if delay := drainTime.Sub(r.clock.Now()); delay > 0 {
		return reconcile.Result{RequeueAfter: delay}, nil
	}
	var cards v1alpha1.GPUCardList
	if err := r.client.List(ctx, &cards, kube.MatchNodeName(request.Name), client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing the GPUCards of node %s: %w", request.Name, err)
	}
	nvidiaCards := sets.New[string]()
	for i := range cards.Items {
		if hardware := cards.Items[i].Status.Hardware; hardware != nil && hardware.Vendor == v1alpha1.VendorNVIDIA {
			nvidiaCards.Insert(cards.Items[i].Name)
		}
	}
	isOnNVIDIACard := func(podGrant grant.Grant) bool { return nvidiaCards.Has(podGrant.Card) }

	var tenants []*corev1.Pod
	for _, pod := range r.pods.ListOnNode(request.Name) {
		allocation := state.ParseBoundAllocation(pod.Pod)
		if allocation != nil && slices.ContainsFunc(allocation.Grants, isOnNVIDIACard) {
			tenants = append(tenants, pod.Pod)
		}
	}
	message := "NVIDIA's GPU Operator is upgrading the driver of node " + request.Name
	if _, err := r.evictor.EvictAll(ctx, tenants, eviction.ReasonDriverUpgrade, message); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: eviction.RetryPeriod}, nil
}
