package scaleup

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/clustercache"
	"github.com/berth-sh/berth/pkg/kube/eventhandler"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// allPools is the only key in the queue, because one plan covers all pools.
const allPools = "all"

// SetupWithManager adds the Reconciler to mgr. Until a pool exists, it watches only GPUNodePools.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	mapToAllPools := func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{Name: allPools}} }
	clusterEvents := source.Func(func(_ context.Context, queue eventhandler.Queue) error {
		r.cluster.SetEventHandler(newEventHandler(func() { queue.Add(reconcile.Request{Name: allPools}) }))
		return nil
	})
	return builder.ControllerManagedBy(mgr).
		Named("scaleup").
		Watches(&v1alpha1.GPUNodePool{}, handler.EnqueueRequestsFromMapFunc(mapToAllPools),
			builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(clusterEvents).
		Complete(r)
}

// observeCluster makes the cluster cache send the events that can change a plan.
func (r *Reconciler) observeCluster(ctx context.Context) error {
	kinds := []client.Object{&corev1.Pod{}, &corev1.Node{}, &v1alpha1.GPUCard{}}
	hasKueue, err := r.cluster.HasKueue()
	if err != nil {
		return err
	}
	if hasKueue {
		kinds = append(kinds, &kueue.Workload{})
	}
	for _, kind := range kinds {
		if err := r.cluster.Observe(ctx, kind); err != nil {
			return err
		}
	}
	return nil
}

func newEventHandler(enqueue func()) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			if isRelevant(object) {
				enqueue()
			}
		},
		UpdateFunc: func(oldObject, newObject any) {
			if isRelevant(oldObject) != isRelevant(newObject) || hasRelevantChange(oldObject, newObject) {
				enqueue()
			}
		},
		DeleteFunc: func(object any) {
			if _, isTombstone := object.(toolscache.DeletedFinalStateUnknown); isTombstone || isRelevant(object) {
				enqueue()
			}
		},
	}
}

// isRelevant reports whether object is demand, capacity or a placeholder. Capacity that a tenant frees needs no event,
// because it matters only if a pending pod is then bound.
func isRelevant(object any) bool {
	switch typed := object.(type) {
	case *corev1.Pod:
		return clustercache.IsNodeRequest(typed) || nodeplan.IsWaitingForCard(typed)
	case *v1alpha1.GPUCard:
		return meta.IsStatusConditionTrue(typed.Status.Conditions, v1alpha1.ConditionReady)
	case *kueue.Workload:
		return kueueworkload.HasQuota(typed) && slices.ContainsFunc(typed.Status.AdmissionChecks, isCheckPending)
	default:
		return true
	}
}

func isCheckPending(check kueue.AdmissionCheckState) bool {
	return check.State == kueue.CheckStatePending
}

func hasRelevantChange(oldObject, newObject any) bool {
	switch updated := newObject.(type) {
	case *corev1.Pod:
		old := oldObject.(*corev1.Pod)
		isUnchanged := old.Spec.NodeName == updated.Spec.NodeName && old.Status.Phase == updated.Status.Phase &&
			old.Status.NominatedNodeName == updated.Status.NominatedNodeName
		return !isUnchanged && isRelevant(updated)
	case *corev1.Node:
		old := oldObject.(*corev1.Node)
		return !maps.Equal(old.Labels, updated.Labels) ||
			!slices.EqualFunc(old.Spec.Taints, updated.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) })
	default:
		return false
	}
}
