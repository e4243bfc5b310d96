// Package repacks evicts the pods of a GPURepack once the scheduler has reserved its capacity, and deletes GPURepacks
// that have ended.
package repacks

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/podcache"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpurepacks,verbs=get;list;watch;delete

// retention is how long after its creation a GPURepack that has ended is deleted.
const retention = 24 * time.Hour

const eventReplacementDelayed = "ReplacementDelayed"

// Reconciler reconciles GPURepacks.
type Reconciler struct {
	client   client.Client
	pods     *podcache.Cache
	evictor  *eviction.Evictor
	recorder events.EventRecorder
	clock    clock.PassiveClock
}

// NewReconciler returns a Reconciler.
func NewReconciler(
	cachedClient client.Client, pods *podcache.Cache, evictor *eviction.Evictor,
	recorder events.EventRecorder, clock clock.PassiveClock,
) *Reconciler {
	return &Reconciler{client: cachedClient, pods: pods, evictor: evictor, recorder: recorder, clock: clock}
}

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("repacks").
		For(&v1alpha1.GPURepack{}).
		Complete(r)
}

// Reconcile acts on the phase that the scheduler has set. It evicts the pods of a GPURepack whose capacity is reserved,
// until status.evictUntil, and deletes a GPURepack that has ended.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var repack v1alpha1.GPURepack
	if err := r.client.Get(ctx, request.NamespacedName, &repack); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	status := repack.Status
	switch {
	case status.Phase.IsTerminal():
		return r.deleteAfterRetention(ctx, &repack)
	case status.Phase == v1alpha1.RepackHeld && !r.clock.Now().After(status.EvictUntil.Time):
		return r.evictPods(ctx, &repack)
	case isReplacementDelayed(&repack):
		if pod := r.getBoundPod(repack.Spec.Pod); pod != nil {
			r.recorder.Eventf(pod, nil, corev1.EventTypeWarning, eventReplacementDelayed, "Evict",
				"Not evicted: %.900s", status.Message)
		}
	}
	return reconcile.Result{}, nil
}

// isReplacementDelayed reports whether repack replaces an outgrown pod, and the scheduler has reported that it cannot
// reserve capacity for the replacement yet.
func isReplacementDelayed(repack *v1alpha1.GPURepack) bool {
	return repack.Spec.Growth != nil && repack.Status.Phase == "" && repack.Status.Message != ""
}

func (r *Reconciler) deleteAfterRetention(ctx context.Context, repack *v1alpha1.GPURepack) (reconcile.Result, error) {
	remaining := repack.CreationTimestamp.Add(retention).Sub(r.clock.Now())
	if remaining > 0 {
		return reconcile.Result{RequeueAfter: remaining}, nil
	}
	if err := r.client.Delete(ctx, repack); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("deleting GPURepack %q: %w", repack.Name, err)
	}
	return reconcile.Result{}, nil
}

// evictPods evicts the pods of spec.restart in order. It stops at the first one that cannot be evicted, because
// restarting only the others would not free enough capacity.
func (r *Reconciler) evictPods(ctx context.Context, repack *v1alpha1.GPURepack) (reconcile.Result, error) {
	var pods []*corev1.Pod
	for _, reference := range repack.Spec.Restart {
		if pod := r.getBoundPod(reference); pod != nil {
			pods = append(pods, pod)
		}
	}

	var err error
	switch {
	case repack.Spec.Growth != nil:
		err = r.evictInOrder(ctx, pods, eviction.ReasonOutgrewGrant, repack.Status.Message)
	case repack.Spec.Drain != nil:
		message := fmt.Sprintf("GPURepack %s moves the pod, so that node %s can be removed", repack.Name, repack.Spec.NodeName)
		err = r.evictAllOrNone(ctx, pods, eviction.ReasonScaledDown, message)
	case r.getBoundPod(repack.Spec.Pod) != nil:
		// The pending pod was bound without the remaining evictions.
	default:
		message := fmt.Sprintf("GPURepack %s moves the pod, to free capacity for a pending pod", repack.Name)
		err = r.evictInOrder(ctx, pods, eviction.ReasonRepacked, message)
	}
	if errors.Is(err, eviction.ErrRetryLater) {
		return reconcile.Result{RequeueAfter: eviction.RetryPeriod}, nil
	}
	return reconcile.Result{}, err
}

// evictAllOrNone evicts pods only if a dry run of each eviction succeeds.
func (r *Reconciler) evictAllOrNone(ctx context.Context, pods []*corev1.Pod, reason eviction.Reason, message string) error {
	for _, pod := range pods {
		if _, err := r.evictor.CanEvict(ctx, pod, message); err != nil {
			return err
		}
	}
	return r.evictInOrder(ctx, pods, reason, message)
}

func (r *Reconciler) evictInOrder(ctx context.Context, pods []*corev1.Pod, reason eviction.Reason, message string) error {
	for _, pod := range pods {
		if err := r.evictor.Evict(ctx, pod, reason, message); err != nil {
			return err
		}
	}
	return nil
}

// getBoundPod returns the referenced pod, or nil if it is not bound or no longer exists.
func (r *Reconciler) getBoundPod(reference v1alpha1.PodReference) *corev1.Pod {
	pod := r.pods.Get(client.ObjectKey{Namespace: reference.Namespace, Name: reference.Name})
	if pod == nil || pod.UID != reference.UID {
		return nil
	}
	return pod.Pod
}
