// Package workingsets maintains a WorkingSet for each container that is measured on a card, and requests the
// replacement of right-sized pods that have outgrown their grants and cannot grow in place.
package workingsets

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/podcache"
)

// +kubebuilder:rbac:groups=berth.sh,resources=workingsets,verbs=get;list;watch;create;update;delete

// A WorkingSet that has no pods is deleted this long after the last day in its history. The name of a bare pod may
// never be used again, whereas an owner may be a monthly job.
const (
	barePodRetention = 48 * time.Hour
	ownedRetention   = 62 * 24 * time.Hour
)

const (
	// resyncsPerMinHistory is the number of periodic reconciles within minHistory. They are needed because a history
	// reaches minHistory, and a new day begins, without any watch event.
	resyncsPerMinHistory = 24
	// crashPollPeriod is the resync period while a crash is not attributed yet.
	crashPollPeriod = time.Second
)

// Reconciler reconciles WorkingSets, including those that do not exist yet.
type Reconciler struct {
	client     client.Client
	apiReader  client.Reader
	pods       *podcache.Cache
	clock      clock.PassiveClock
	minHistory time.Duration
	writes     *writeLimiter
}

// NewReconciler returns a Reconciler. cachedClient must index GPUCards by node, and apiReader must not be cached.
// minHistory is how long a workload must have been measured before a smaller budget is recommended.
func NewReconciler(
	cachedClient client.Client, apiReader client.Reader, pods *podcache.Cache, clock clock.PassiveClock, minHistory time.Duration,
) *Reconciler {
	return &Reconciler{
		client:     cachedClient,
		apiReader:  apiReader,
		pods:       pods,
		clock:      clock,
		minHistory: minHistory,
		writes:     newWriteLimiter(),
	}
}

// Reconcile creates, updates or deletes a WorkingSet. If the WorkingSet is up to date, Reconcile requests the
// replacement of its outgrown pods.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	now := r.clock.Now()
	stored := &v1alpha1.WorkingSet{}
	err := r.client.Get(ctx, request.NamespacedName, stored)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("getting the WorkingSet: %w", err)
	}
	exists := err == nil
	if !exists {
		r.writes.removeUpdate(request.NamespacedName)
	}
	observations, err := r.observeContainers(ctx, request.NamespacedName, stored.Status.ExcusedCrashTime.Time, now)
	if err != nil {
		return reconcile.Result{}, err
	}

	var outcome syncOutcome
	switch {
	case !exists && !slices.ContainsFunc(observations, isMeasured):
		return reconcile.Result{}, nil
	case !exists:
		err = r.createWorkingSet(ctx, observations, now)
	case len(observations) == 0 && isExpired(stored, now):
		return reconcile.Result{}, r.deleteWorkingSet(ctx, stored)
	default:
		outcome, err = r.syncWorkingSet(ctx, stored, observations, now)
	}

	if err != nil && !isIgnorableWriteError(err) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	awaitsReplacement := err == nil && outcome.isOutgrown
	requeueAfter := r.computeResyncPeriod(observations, awaitsReplacement)
	if outcome.writeDelay > 0 {
		requeueAfter = min(requeueAfter, outcome.writeDelay)
	}
	return reconcile.Result{RequeueAfter: requeueAfter}, nil
}

// computeResyncPeriod returns the delay until the next reconcile. The delay is short while an outgrown pod awaits its
// replacement or a crash awaits attribution, because no watch event may follow.
func (r *Reconciler) computeResyncPeriod(observations []containerObservation, awaitsReplacement bool) time.Duration {
	switch {
	case awaitsReplacement:
		return eviction.RetryPeriod
	case slices.ContainsFunc(observations, hasUnattributedCrash):
		return crashPollPeriod
	default:
		return r.minHistory / resyncsPerMinHistory
	}
}

// createWorkingSet creates the WorkingSet of the observed containers. It has no owner reference, so that its history
// survives the deletion and recreation of the workload.
func (r *Reconciler) createWorkingSet(ctx context.Context, observations []containerObservation, now time.Time) error {
	newest := &observations[0]
	reference, err := r.resolveWorkload(ctx, newest.pod)
	if err != nil {
		return err
	}
	workingSet := &v1alpha1.WorkingSet{
		Namespace: newest.pod.Namespace,
		Name:      newest.container.WorkingSetName,
		Spec: v1alpha1.WorkingSetSpec{
			Workload:  reference,
			Container: newest.container.Name,
			Init:      newest.container.IsInit,
		},
	}
	updateStatus(&workingSet.Status, observations, now, r.minHistory)
	if err := r.client.Create(ctx, workingSet); err != nil {
		return fmt.Errorf("creating the WorkingSet: %w", err)
	}
	log.FromContext(ctx).V(3).Info("Created WorkingSet")
	return nil
}

// syncOutcome is the result of syncWorkingSet.
type syncOutcome struct {
	isOutgrown bool
	// writeDelay is the time until a deferred update is due, or 0 if there is none.
	writeDelay time.Duration
}

// syncWorkingSet updates stored if it is out of date. Pods are replaced only in a later reconcile, so that the
// scheduler has had time to see the recommendation that the replacement needs.
func (r *Reconciler) syncWorkingSet(
	ctx context.Context, stored *v1alpha1.WorkingSet, observations []containerObservation, now time.Time,
) (outcome syncOutcome, err error) {
	name := client.ObjectKeyFromObject(stored)
	desired := r.writes.applyDeferredUpdate(name, stored)
	removeWorkloadOwner(desired)
	updateStatus(&desired.Status, observations, now, r.minHistory)

	kind := classifyUpdate(stored, desired, r.minHistory)
	if kind == updateRoutine {
		outcome.writeDelay = r.writes.deferUpdate(name, desired, now)
	}
	if kind == updateNone {
		r.writes.completeUpdate(name, now)
	}
	if kind == updateNone || outcome.writeDelay > 0 {
		outcome.isOutgrown, err = r.replaceOutgrownPods(ctx, stored, observations)
		return outcome, err
	}
	if err := r.client.Update(ctx, desired); err != nil {
		return outcome, fmt.Errorf("updating the WorkingSet: %w", err)
	}
	r.writes.completeUpdate(name, now)
	return outcome, nil
}

func (r *Reconciler) deleteWorkingSet(ctx context.Context, workingSet *v1alpha1.WorkingSet) error {
	if err := r.client.Delete(ctx, workingSet); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the WorkingSet: %w", err)
	}
	log.FromContext(ctx).V(3).Info("Deleted expired WorkingSet")
	return nil
}

// isIgnorableWriteError is true for Conflict and AlreadyExists, since the concurrent write triggers another reconcile,
// and for a write to a terminating namespace.
func isIgnorableWriteError(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// isExpired reports whether the retention period of a WorkingSet without pods has ended.
func isExpired(workingSet *v1alpha1.WorkingSet, now time.Time) bool {
	lastUsed := workingSet.CreationTimestamp.Time
	if days := workingSet.Status.History.Days; len(days) > 0 {
		lastUsed, _ = time.Parse(time.DateOnly, days[len(days)-1].Date) // An invalid date counts as expired.
	}
	retention := ownedRetention
	if workingSet.Spec.Workload.Kind == "Pod" {
		retention = barePodRetention
	}
	return now.Sub(lastUsed) > retention
}

func isMeasured(observation containerObservation) bool {
	return observation.isMeasured
}

func hasUnattributedCrash(observation containerObservation) bool {
	return observation.hasUnattributedCrash
}
