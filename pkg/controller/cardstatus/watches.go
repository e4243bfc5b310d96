package cardstatus

import (
	"cmp"
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/kube/eventhandler"
)

const (
	// batchPeriod delays the reconcile after a change of tenants, so that a burst of pods causes one write per card.
	batchPeriod = time.Second
	workerCount = 4
)

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr manager.Manager) error {
	hasResourceSliceAPI, err := addResourceSliceIndex(ctx, mgr.GetFieldIndexer())
	if err != nil {
		return err
	}
	r.hasResourceSliceAPI = hasResourceSliceAPI

	controllerBuilder := builder.ControllerManagedBy(mgr).
		Named("cardstatus").
		WithOptions(controller.Options{MaxConcurrentReconciles: workerCount}).
		Watches(&v1alpha1.GPUCard{}, eventhandler.New(handleCardChange)).
		Watches(&corev1.Pod{}, eventhandler.New(r.handlePodChange)).
		Watches(&corev1.Node{}, eventhandler.New(handleNodeChange)).
		Watches(&coordinationv1.Lease{}, eventhandler.New(r.handleLeaseChange)).
		Watches(&v1alpha1.GPUPolicy{},
			handler.EnqueueRequestsFromMapFunc(r.mapToAllNodes),
			builder.WithPredicates(predicate.GenerationChangedPredicate{}))
	if hasResourceSliceAPI {
		controllerBuilder = controllerBuilder.Watches(&resourcev1.ResourceSlice{}, eventhandler.New(handleResourceSliceChange))
	}
	return controllerBuilder.Complete(r)
}

func newNodeRequest(nodeName string) reconcile.Request {
	return reconcile.Request{Name: nodeName}
}

// handleCardChange reconciles at once after a change of spec or a loss of health, since those decide Ready. Other
// changes are batched. They include the reconciler's own writes, because a reconcile may have compared with a stale copy.
func handleCardChange(oldCard, newCard *v1alpha1.GPUCard, queue eventhandler.Queue) {
	if newCard == nil {
		// The node may no longer have too many cards.
		queue.AddAfter(newNodeRequest(oldCard.Spec.NodeName), batchPeriod)
		return
	}
	request := newNodeRequest(newCard.Spec.NodeName)
	isSpecChanged := oldCard != nil && oldCard.Generation != newCard.Generation
	hasLostHealth := oldCard != nil && isHealthy(oldCard) && !isHealthy(newCard)
	if isSpecChanged || hasLostHealth {
		queue.Add(request)
		return
	}
	queue.AddAfter(request, batchPeriod)
}

func isHealthy(card *v1alpha1.GPUCard) bool {
	return meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionHealthy)
}

// handlePodChange enqueues the node of a pod that has a grant. It counts the addition or deletion of any bound pod
// toward the write throttle.
func (r *Reconciler) handlePodChange(oldPod, newPod *podcache.Pod, queue eventhandler.Queue) {
	if oldPod == nil || newPod == nil {
		r.throttle.recordPodEvent(r.clock.Now())
	}
	for _, pod := range []*podcache.Pod{oldPod, newPod} {
		if pod != nil && pod.Annotations[v1alpha1.AnnotationGrant] != "" {
			queue.AddAfter(newNodeRequest(pod.Spec.NodeName), batchPeriod)
		}
	}
}

func handleNodeChange(oldNode, newNode *corev1.Node, queue eventhandler.Queue) {
	if newNode == nil {
		return
	}
	if oldNode == nil || !equality.Semantic.DeepEqual(oldNode.Status.Allocatable, newNode.Status.Allocatable) {
		queue.Add(newNodeRequest(newNode.Name))
	}
}

// handleLeaseChange records the renewal or deletion of an agent's Lease, and enqueues the agent's node if the readiness
// of its cards may change. Other Leases are ignored.
func (r *Reconciler) handleLeaseChange(oldLease, newLease *coordinationv1.Lease, queue eventhandler.Queue) {
	lease := cmp.Or(newLease, oldLease)
	nodeName := ptr.Deref(lease.Spec.HolderIdentity, "")
	if lease.Name != objectname.ForAgentLease(nodeName) {
		return
	}
	var currentSpec coordinationv1.LeaseSpec
	if newLease != nil {
		currentSpec = newLease.Spec
	}
	_, needsReconcile := r.leases.ObserveLease(nodeName, currentSpec, r.clock.Now())
	if needsReconcile {
		queue.Add(newNodeRequest(nodeName))
	}
}

func handleResourceSliceChange(oldSlice, newSlice *resourcev1.ResourceSlice, queue eventhandler.Queue) {
	for _, nodeName := range slices.Concat(listGPUSliceNodes(oldSlice), listGPUSliceNodes(newSlice)) {
		queue.Add(newNodeRequest(nodeName))
	}
}

// mapToAllNodes returns a request for the node of each card.
func (r *Reconciler) mapToAllNodes(ctx context.Context, _ client.Object) []reconcile.Request {
	var cards v1alpha1.GPUCardList
	if err := r.client.List(ctx, &cards, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Failed to list GPUCards after a GPUPolicy changed")
		return nil
	}
	requests := make([]reconcile.Request, len(cards.Items))
	for index := range cards.Items {
		requests[index] = newNodeRequest(cards.Items[index].Spec.NodeName)
	}
	return requests
}
