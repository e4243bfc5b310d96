// Package workers maintains the Ready condition of GPUWorkers, and the status of the worker Jobs that no live worker has
// claimed. Package workerjob defines the transitions.
package workers

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/leasetracker"
	"github.com/berth-sh/berth/pkg/core/objectname"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpuworkers,verbs=get;list;watch;claim
// +kubebuilder:rbac:groups=berth.sh,resources=gpuworkers/status,verbs=update

// Reconciler reconciles GPUWorkers and worker Jobs.
type Reconciler struct {
	client         client.Client
	apiReader      client.Reader
	recorder       events.EventRecorder
	clock          clock.PassiveClock
	leaseNamespace string
	leases         *leasetracker.Tracker
	// startJobWatch starts the Job informer. Calls after the first have no effect.
	startJobWatch func() error
}

// NewReconciler returns a Reconciler. leaseNamespace contains the workers' Leases.
func NewReconciler(
	cachedClient client.Client, apiReader client.Reader, recorder events.EventRecorder, clock clock.PassiveClock, leaseNamespace string,
) *Reconciler {
	return &Reconciler{
		client:         cachedClient,
		apiReader:      apiReader,
		recorder:       recorder,
		clock:          clock,
		leaseNamespace: leaseNamespace,
		leases:         leasetracker.New(),
		startJobWatch:  func() error { return nil },
	}
}

// SetupWithManager adds the Reconciler to mgr. The API server cannot select Jobs by spec.managedBy, so the watch of all
// Jobs starts only when a GPUWorker exists.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	jobController, err := controller.New("workerjobs", mgr, controller.Options{Reconciler: reconcile.Func(r.ReconcileJob)})
	if err != nil {
		return fmt.Errorf("creating the controller of worker Jobs: %w", err)
	}
	r.startJobWatch = sync.OnceValue(func() error {
		return jobController.Watch(source.Kind(mgr.GetCache(), &batchv1.Job{}, handler.TypedEnqueueRequestsFromMapFunc(mapJobToWorkerJob)))
	})
	return builder.ControllerManagedBy(mgr).
		Named("workers").
		For(&v1alpha1.GPUWorker{}).
		Watches(&coordinationv1.Lease{}, handler.EnqueueRequestsFromMapFunc(mapLeaseToWorker)).
		Complete(reconcile.Func(r.ReconcileWorker))
}

func mapLeaseToWorker(_ context.Context, lease client.Object) []reconcile.Request {
	workerName, isWorkerLease := strings.CutPrefix(lease.GetName(), objectname.ForWorkerLease(""))
	if !isWorkerLease {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: workerName}}}
}

// ReconcileWorker updates the Ready condition of a GPUWorker.
func (r *Reconciler) ReconcileWorker(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	lease, err := r.observeLease(ctx, r.client, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	var worker v1alpha1.GPUWorker
	if err := r.client.Get(ctx, request.NamespacedName, &worker); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.startJobWatch(); err != nil {
		return reconcile.Result{}, fmt.Errorf("watching Jobs: %w", err)
	}

	now := r.clock.Now()
	// The expiry of a Lease causes no watch event.
	result := reconcile.Result{RequeueAfter: max(0, lease.ExpiresAt.Sub(now))}
	condition := computeReadyCondition(&worker, lease, now)
	condition.Type = v1alpha1.ConditionReady
	condition.LastTransitionTime = metav1.NewTime(now)
	if !meta.SetStatusCondition(&worker.Status.Conditions, condition) {
		return result, nil
	}
	return result, ignoreConcurrentChange(r.client.Status().Update(ctx, &worker))
}

// computeReadyCondition returns the status, reason and message of worker's Ready condition.
func computeReadyCondition(worker *v1alpha1.GPUWorker, lease leasetracker.Observation, now time.Time) metav1.Condition {
	accepting := meta.FindStatusCondition(worker.Status.Conditions, v1alpha1.ConditionAccepting)
	// An unconfirmed Lease keeps a Ready worker Ready until the Lease expires, but makes no other worker Ready.
	awaitsLeaseRenewal := lease.IsUnconfirmed && !meta.IsStatusConditionTrue(worker.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case accepting == nil:
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonUnreported, Message: "berth-worker has not connected yet"}
	case !now.Before(lease.ExpiresAt) || awaitsLeaseRenewal:
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonLeaseExpired, Message: "berth-worker is not renewing its Lease"}
	case accepting.Status != metav1.ConditionTrue:
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: accepting.Reason, Message: accepting.Message}
	default:
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonAccepting, Message: "the worker starts new Jobs"}
	}
}

// observeLease reads the Lease of a worker through reader. A missing Lease counts as expired.
func (r *Reconciler) observeLease(ctx context.Context, reader client.Reader, workerName string) (leasetracker.Observation, error) {
	var lease coordinationv1.Lease
	key := client.ObjectKey{Namespace: r.leaseNamespace, Name: objectname.ForWorkerLease(workerName)}
	if err := reader.Get(ctx, key, &lease); client.IgnoreNotFound(err) != nil {
		return leasetracker.Observation{}, fmt.Errorf("getting Lease %s: %w", key, err)
	}
	observation, _ := r.leases.ObserveLease(workerName, lease.Spec, r.clock.Now())
	return observation, nil
}

// ignoreConcurrentChange returns nil if an object was changed or deleted, since that triggers another reconcile.
func ignoreConcurrentChange(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
