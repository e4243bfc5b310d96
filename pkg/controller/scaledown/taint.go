package scaledown

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/scaledown"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch;patch

const eventNodeNotRemoved = "NodeNotRemoved"

// TaintReconciler keeps v1alpha1.TaintScaleDown on a drained node until the removal deadline of its GPURepack.
//
// The effect is PreferNoSchedule, so a pod that fits no other node still uses the node, and scale-up requests no new
// node for it.
type TaintReconciler struct {
	client   client.Client
	recorder events.EventRecorder
	clock    clock.PassiveClock
}

// NewTaintReconciler returns a TaintReconciler.
func NewTaintReconciler(cachedClient client.Client, recorder events.EventRecorder, clock clock.PassiveClock) *TaintReconciler {
	return &TaintReconciler{client: cachedClient, recorder: recorder, clock: clock}
}

// SetupWithManager adds the TaintReconciler to mgr.
func (r *TaintReconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("scaledowntaint").
		For(&corev1.Node{}).
		Watches(&v1alpha1.GPURepack{}, handler.EnqueueRequestsFromMapFunc(mapRepackToNode)).
		Complete(r)
}

func mapRepackToNode(_ context.Context, repack client.Object) []reconcile.Request {
	return []reconcile.Request{{Name: repack.(*v1alpha1.GPURepack).Spec.NodeName}}
}

// Reconcile adds or removes the taint of one node.
func (r *TaintReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var node corev1.Node
	if err := r.client.Get(ctx, request.NamespacedName, &node); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var repack v1alpha1.GPURepack
	err := r.client.Get(ctx, client.ObjectKey{Name: scaledown.GetRepackName(&node)}, &repack)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("getting the GPURepack of node %q: %w", node.Name, err)
	}

	var remaining time.Duration
	if repack.Spec.Drain != nil && repack.Status.Phase != v1alpha1.RepackFailed {
		remaining = max(0, repack.Spec.Drain.RemovalDeadline.Sub(r.clock.Now()))
	}
	needsTaint := remaining > 0
	if slices.ContainsFunc(node.Spec.Taints, isScaleDownTaint) == needsTaint {
		return reconcile.Result{RequeueAfter: remaining}, nil
	}

	// The patch replaces the whole list, so it must fail if another writer has changed the node.
	patch := client.MergeFromWithOptions(node.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if needsTaint {
		taint := corev1.Taint{Key: v1alpha1.TaintScaleDown, Effect: corev1.TaintEffectPreferNoSchedule}
		node.Spec.Taints = append(node.Spec.Taints, taint)
	} else {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isScaleDownTaint)
	}
	if err := r.client.Patch(ctx, &node, patch); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(fmt.Errorf("updating the taints of node %q: %w", node.Name, err))
	}
	if !needsTaint && repack.Status.Phase == v1alpha1.RepackDone {
		r.recorder.Eventf(&node, nil, corev1.EventTypeWarning, eventNodeNotRemoved, "Untaint",
			"No autoscaler removed the node within removalTimeoutSeconds after Berth emptied it, so new pods no longer avoid it")
	}
	return reconcile.Result{RequeueAfter: remaining}, nil
}

func isScaleDownTaint(taint corev1.Taint) bool {
	return taint.Key == v1alpha1.TaintScaleDown && taint.Effect == corev1.TaintEffectPreferNoSchedule
}
