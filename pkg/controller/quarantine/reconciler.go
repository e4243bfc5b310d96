// Package quarantine evicts the tenants of a card whose recovery has failed, so that they are scheduled elsewhere.
package quarantine

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Reconciler reconciles quarantined GPUCards.
type Reconciler struct {
	client  client.Reader
	pods    *podcache.Cache
	evictor *eviction.Evictor
}

// NewReconciler returns a Reconciler.
func NewReconciler(cachedClient client.Reader, pods *podcache.Cache, evictor *eviction.Evictor) *Reconciler {
	return &Reconciler{client: cachedClient, pods: pods, evictor: evictor}
}

// SetupWithManager adds the Reconciler to mgr. Pods need no watch: one that is bound late changes the card's
// status.tenants, which triggers a reconcile.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	onlyFailedCards := predicate.NewPredicateFuncs(func(object client.Object) bool {
		return needsEviction(object.(*v1alpha1.GPUCard))
	})
	return builder.ControllerManagedBy(mgr).
		Named("quarantine").
		For(&v1alpha1.GPUCard{}, builder.WithPredicates(onlyFailedCards)).
		Complete(r)
}

// Reconcile evicts every tenant of a card. An eviction that fails or is deferred does not prevent the others.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var card v1alpha1.GPUCard
	if err := r.client.Get(ctx, request.NamespacedName, &card); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if !needsEviction(&card) {
		return reconcile.Result{}, nil
	}

	var tenants []*corev1.Pod
	for _, pod := range r.pods.ListOnNode(card.Spec.NodeName) {
		allocation := state.ParseBoundAllocation(pod.Pod)
		if allocation != nil && len(allocation.ListGrantsOnCard(card.Name)) > 0 {
			tenants = append(tenants, pod.Pod)
		}
	}
	message := fmt.Sprintf("card %s is quarantined (%s)", card.Name, card.Status.Recovery.Fault)
	return r.evictor.EvictAll(ctx, tenants, eviction.ReasonCardQuarantined, message)
}

// needsEviction reports whether card is quarantined and still unhealthy. The remaining tenants of a quarantined card
// that responds again are not evicted.
func needsEviction(card *v1alpha1.GPUCard) bool {
	if !meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionQuarantined) {
		return false
	}
	recovery := card.Status.Recovery
	return recovery != nil && recovery.Phase == v1alpha1.RecoveryGaveUp && recovery.HealthySince == nil
}
