package kubelet

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// reconcileCard applies the annotations of a GPUCard to its simulated card.
func (k *Kubelets) reconcileCard(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var object v1alpha1.GPUCard
	if err := k.opts.CardCache.Get(ctx, req.NamespacedName, &object); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	n := k.getNode(object.Spec.NodeName)
	if n == nil {
		return reconcile.Result{}, nil
	}
	card, isSimulated := n.options.Cards[req.Name]
	if !isSimulated {
		return reconcile.Result{}, nil
	}
	desired, err := parseCardAnnotations(object.Annotations)
	if err != nil {
		k.recorder.Eventf(&object, nil, corev1.EventTypeWarning, "InvalidAnnotation", "Simulate", "%s", err)
		return reconcile.Result{}, nil
	}

	card.SetForeignVRAM(desired.foreignVRAM)
	card.SetLostVRAM(desired.lostVRAM)
	// The callback runs when the agent resets the card, which is after this reconcile has returned.
	card.InjectFault(desired.fault, func() { k.removeFaultAnnotation(context.WithoutCancel(ctx), &object) })
	n.agent.Load().RequestDiscovery()
	return reconcile.Result{}, nil
}

func (k *Kubelets) removeFaultAnnotation(ctx context.Context, card *v1alpha1.GPUCard) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, AnnotationFault)
	if err := k.client.Patch(ctx, card, client.RawPatch(types.MergePatchType, patch)); err != nil {
		log.FromContext(ctx).Error(err, "Failed to remove the fault annotation after a reset", "card", card.Name)
	}
}
