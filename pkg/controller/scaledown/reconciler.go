// Package scaledown empties underused nodes of the GPUNodePools that opt in, so that a node autoscaler removes them.
//
// It evicts nothing itself. It creates a GPURepack, for which the scheduler reserves capacity before package repacks
// evicts the pods.
package scaledown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/scaledown"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpunodepools,verbs=list;watch
// +kubebuilder:rbac:groups=berth.sh,resources=gpunodepools/status,verbs=patch
// +kubebuilder:rbac:groups=berth.sh,resources=gpurepacks,verbs=list;watch;create;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=list;watch
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=list;watch

// Each check rebuilds the allocation state, so the period is a fraction of the shortest delay rather than a constant.
const (
	checksPerDelay = 10
	minCheckPeriod = time.Second
	maxCheckPeriod = time.Minute
)

const eventScaleDown = "ScaleDown"

// ClusterReader reads whole objects, which must not be modified.
type ClusterReader interface {
	client.Reader
	ReadObjects(ctx context.Context) (simulate.Objects, error)
}

// Reconciler checks all GPUNodePools in one reconcile, because the cluster has one drain at a time.
type Reconciler struct {
	client    client.Client
	apiReader client.Reader
	cluster   ClusterReader
	recorder  events.EventRecorder
	clock     clock.PassiveClock
	// underuseTimes is keyed by the pool's UID. After a restart, each node waits for a full delay again.
	underuseTimes map[types.UID]scaledown.UnderuseTimes
}

// NewReconciler returns a Reconciler.
func NewReconciler(
	cachedClient client.Client, apiReader client.Reader, cluster ClusterReader,
	recorder events.EventRecorder, clock clock.PassiveClock,
) *Reconciler {
	return &Reconciler{client: cachedClient, apiReader: apiReader, cluster: cluster, recorder: recorder, clock: clock}
}

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	enqueueCluster := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	return builder.ControllerManagedBy(mgr).
		Named("scaledown").
		Watches(&v1alpha1.GPUNodePool{}, enqueueCluster, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(r)
}

// Reconcile starts at most one drain, and updates the condition AbleToScaleDown of every pool.
func (r *Reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var pools v1alpha1.GPUNodePoolList
	if err := r.client.List(ctx, &pools); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing GPUNodePools: %w", err)
	}
	var errs []error
	var enabledPools []*v1alpha1.GPUNodePool
	for index := range pools.Items {
		if pool := &pools.Items[index]; pool.Spec.ScaleDown != nil {
			enabledPools = append(enabledPools, pool)
		} else {
			errs = append(errs, r.removeCondition(ctx, pool))
		}
	}
	previousTimes := r.underuseTimes
	r.underuseTimes = map[types.UID]scaledown.UnderuseTimes{}
	if len(enabledPools) == 0 {
		return reconcile.Result{}, errors.Join(errs...)
	}

	inputs, err := r.readInputs(ctx, pools.Items)
	if err != nil {
		return reconcile.Result{}, err
	}
	planner := scaledown.NewPlanner(inputs)
	period := maxCheckPeriod
	for _, pool := range enabledPools {
		decision := planner.DecideForPool(pool, previousTimes[pool.UID], r.clock.Now())
		r.underuseTimes[pool.UID] = decision.UnderuseTimes
		errs = append(errs, r.applyDecision(ctx, pool, decision, inputs.Objects.Repacks))
		period = min(period, time.Duration(pool.Spec.ScaleDown.DelaySeconds)*time.Second/checksPerDelay)
	}
	if err := errors.Join(errs...); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(period, minCheckPeriod)}, nil
}

func (r *Reconciler) readInputs(ctx context.Context, pools []v1alpha1.GPUNodePool) (scaledown.Inputs, error) {
	objects, err := r.cluster.ReadObjects(ctx)
	if err != nil {
		return scaledown.Inputs{}, fmt.Errorf("reading the cluster: %w", err)
	}
	// A cache might not show the drain that the last reconcile started.
	var repacks v1alpha1.GPURepackList
	if err := r.apiReader.List(ctx, &repacks); err != nil {
		return scaledown.Inputs{}, fmt.Errorf("listing GPURepacks: %w", err)
	}
	objects.Repacks = repacks.Items

	var jobs batchv1.JobList
	if err := r.cluster.List(ctx, &jobs, client.UnsafeDisableDeepCopy); err != nil {
		return scaledown.Inputs{}, fmt.Errorf("listing Jobs: %w", err)
	}
	var pdbs policyv1.PodDisruptionBudgetList
	if err := r.cluster.List(ctx, &pdbs, client.UnsafeDisableDeepCopy); err != nil {
		return scaledown.Inputs{}, fmt.Errorf("listing PodDisruptionBudgets: %w", err)
	}
	inputs := scaledown.Inputs{Objects: objects, Pools: pools, Jobs: jobs.Items}
	for index := range pdbs.Items {
		inputs.PDBs = append(inputs.PDBs, &pdbs.Items[index])
	}
	return inputs, nil
}

func (r *Reconciler) applyDecision(
	ctx context.Context, pool *v1alpha1.GPUNodePool, decision scaledown.Decision, repacks []v1alpha1.GPURepack,
) error {
	if decision.Node != nil {
		if err := r.startDrain(ctx, pool, decision, repacks); err != nil {
			return err
		}
	}
	condition := metav1.Condition{
		Type:               v1alpha1.ConditionAbleToScaleDown,
		Status:             metav1.ConditionTrue,
		Reason:             decision.Reason,
		Message:            decision.Message,
		ObservedGeneration: pool.Generation,
		LastTransitionTime: metav1.NewTime(r.clock.Now()),
	}
	if decision.Reason == v1alpha1.ReasonDrainBlocked {
		condition.Status = metav1.ConditionFalse
	}
	updated := pool.DeepCopy()
	if !meta.SetStatusCondition(&updated.Status.Conditions, condition) {
		return nil
	}
	// After a conflict, the next check writes the condition.
	if err := r.patchStatus(ctx, pool, updated); err != nil && !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// startDrain creates the GPURepack of decision. It replaces one of repacks that has the same name, which the planner
// allows only if that failed before any eviction.
func (r *Reconciler) startDrain(
	ctx context.Context, pool *v1alpha1.GPUNodePool, decision scaledown.Decision, repacks []v1alpha1.GPURepack,
) error {
	removalTimeout := time.Duration(pool.Spec.ScaleDown.RemovalTimeoutSeconds) * time.Second
	repack := &v1alpha1.GPURepack{
		Name: scaledown.GetRepackName(decision.Node),
		// Deleting the pool cancels the drain and removes the taint.
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1alpha1.SchemeGroupVersion.String(),
			Kind:       "GPUNodePool",
			Name:       pool.Name,
			UID:        pool.UID,
		}},
		Spec: v1alpha1.GPURepackSpec{
			NodeName: decision.Node.Name,
			Drain:    &v1alpha1.NodeDrain{RemovalDeadline: metav1.NewTime(r.clock.Now().Add(removalTimeout))},
		},
	}
	for _, move := range decision.Moves {
		repack.Spec.Restart = append(repack.Spec.Restart, move.Pod)
	}

	if slices.ContainsFunc(repacks, func(existing v1alpha1.GPURepack) bool { return existing.Name == repack.Name }) {
		if err := r.client.Delete(ctx, repack.DeepCopy()); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting the failed GPURepack %q: %w", repack.Name, err)
		}
	}
	if err := r.client.Create(ctx, repack); err != nil {
		return fmt.Errorf("creating GPURepack %q: %w", repack.Name, err)
	}
	r.recorder.Eventf(pool, repack, corev1.EventTypeNormal, eventScaleDown, "Drain", "Emptying node %s, which restarts %s",
		decision.Node.Name, display.FormatCount(len(decision.Moves), "pod"))
	return nil
}

func (r *Reconciler) removeCondition(ctx context.Context, pool *v1alpha1.GPUNodePool) error {
	updated := pool.DeepCopy()
	if !meta.RemoveStatusCondition(&updated.Status.Conditions, v1alpha1.ConditionAbleToScaleDown) {
		return nil
	}
	return r.patchStatus(ctx, pool, updated)
}

func (r *Reconciler) patchStatus(ctx context.Context, original, updated *v1alpha1.GPUNodePool) error {
	// The patch replaces all conditions, including those of scale-up.
	patch := client.MergeFromWithOptions(original, client.MergeFromWithOptimisticLock{})
	if err := r.client.Status().Patch(ctx, updated, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("updating the status of GPUNodePool %q: %w", original.Name, err)
	}
	return nil
}
