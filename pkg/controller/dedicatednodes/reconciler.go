// Package dedicatednodes taints the nodes that have cards, so that other schedulers keep their pods off them.
//
// The taint is never removed, because a node briefly has no GPUCard whenever one is recreated. The admission policy
// berth-controller-nodes allows the taint only when the chart enables this reconciler.
package dedicatednodes

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=patch

// Reconciler reconciles nodes.
type Reconciler struct {
	client client.Client
}

// NewReconciler returns a Reconciler. cachedClient must index GPUCards by node.
func NewReconciler(cachedClient client.Client) *Reconciler {
	return &Reconciler{client: cachedClient}
}

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("dedicatednodes").
		For(&corev1.Node{}).
		Watches(&v1alpha1.GPUCard{}, handler.EnqueueRequestsFromMapFunc(mapCardToNode)).
		Complete(r)
}

func mapCardToNode(_ context.Context, card client.Object) []reconcile.Request {
	return []reconcile.Request{{Name: card.(*v1alpha1.GPUCard).Spec.NodeName}}
}

// Reconcile adds the taint to a node that has a card of known size.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var node corev1.Node
	if err := r.client.Get(ctx, request.NamespacedName, &node); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if slices.ContainsFunc(node.Spec.Taints, isDedicatedTaint) {
		return reconcile.Result{}, nil
	}
	var cards v1alpha1.GPUCardList
	if err := r.client.List(ctx, &cards, kube.MatchNodeName(node.Name), client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing the GPUCards of node %q: %w", node.Name, err)
	}
	if !slices.ContainsFunc(cards.Items, hasKnownSize) {
		return reconcile.Result{}, nil
	}

	// The patch replaces the whole list, so it must fail if another writer has changed the node.
	patch := client.MergeFromWithOptions(node.DeepCopy(), client.MergeFromWithOptimisticLock{})
	taint := corev1.Taint{Key: v1alpha1.TaintDedicated, Effect: corev1.TaintEffectNoSchedule}
	node.Spec.Taints = append(node.Spec.Taints, taint)
	if err := r.client.Patch(ctx, &node, patch); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(fmt.Errorf("adding taint %s to node %q: %w", taint.Key, node.Name, err))
	}
	log.FromContext(ctx).V(2).Info("Tainted node", "taint", taint.Key)
	return reconcile.Result{}, nil
}

func isDedicatedTaint(taint corev1.Taint) bool {
	return taint.Key == v1alpha1.TaintDedicated && taint.Effect == corev1.TaintEffectNoSchedule
}

// hasKnownSize reports whether the spec or the driver gives the VRAM of card. An integrated GPU without spec.vram has
// no known size and accepts no pods, and many general-purpose nodes have one.
func hasKnownSize(card v1alpha1.GPUCard) bool {
	return size.FromCard(&card) > 0
}
