// Package throttleeviction evicts the co-located pods of a deadline-bound tenant, one at a time, while the clock of
// their card is throttled. It evicts only pods that are preemptible or that exceed their declared power, and excludes
// their workloads from the card for a day.
//
// A violator is a tenant that the agent's measurement shows to use more power than it declares. The package uses these
// fields of a GPUCard's status:
//   - power.saggingUnder has the UIDs of the pods that have run throughout the current throttling.
//   - power.overdrawn has the pods to which the agent attributes excess power usage.
//   - shed has the excluded workloads.
package throttleeviction

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/kube"
)

const (
	// controllerName is a label value of controller-runtime's metrics. It follows the field status.shed.
	controllerName = "shed"
	// fieldManager is stored in managedFields. Under another name, existing exclusions would never be removed.
	fieldManager = "berth-controller-shed"
	// throttleRecordTTL is how long after the last throttling a pod may be evicted for a restarted deadline-bound pod.
	throttleRecordTTL = 24 * time.Hour
)

// The reasons of events on a deadline-bound pod.
const (
	eventClockThrottled       = "ClockThrottled"
	eventBlockedByExcessPower = "BlockedByExcessPower"
)

// Evictor is the part of eviction.Evictor that the Reconciler uses.
type Evictor interface {
	CanEvict(ctx context.Context, pod *corev1.Pod, message string) (bool, error)
	Evict(ctx context.Context, pod *corev1.Pod, reason eviction.Reason, message string) error
}

// Reconciler reconciles GPUCards that are throttled or have excluded workloads.
type Reconciler struct {
	// apiReader bypasses the cache. The cache may not show the last eviction yet, and a second pod would then be
	// evicted for the same throttling.
	apiReader client.Reader
	writer    kube.CardWriter
	evictor   Evictor
	recorder  events.EventRecorder
	clock     clock.PassiveClock
	// throttleRecords is keyed by card name. It needs no lock, because the controller has one worker.
	throttleRecords map[string]*throttleRecord
}

// NewReconciler returns a Reconciler that writes with apiClient, and reads with apiReader, which must not be cached.
func NewReconciler(
	apiClient client.Client, apiReader client.Reader, evictor Evictor, recorder events.EventRecorder, clock clock.PassiveClock,
) *Reconciler {
	return &Reconciler{
		apiReader:       apiReader,
		writer:          kube.CardWriter{Client: apiClient, FieldManager: fieldManager},
		evictor:         evictor,
		recorder:        recorder,
		clock:           clock,
		throttleRecords: map[string]*throttleRecord{},
	}
}

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named(controllerName).
		For(&v1alpha1.GPUCard{}, builder.WithPredicates(predicate.NewPredicateFuncs(needsReconcile))).
		Complete(r)
}

func needsReconcile(object client.Object) bool {
	card := object.(*v1alpha1.GPUCard)
	return len(card.Status.Shed) > 0 || isThrottled(card)
}

// Reconcile removes the expired exclusions of a card, or else evicts at most one of its tenants.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	card := &v1alpha1.GPUCard{}
	err := r.apiReader.Get(ctx, request.NamespacedName, card)
	if apierrors.IsNotFound(err) {
		delete(r.throttleRecords, request.Name)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("getting GPUCard %q: %w", request.Name, err)
	}

	exclusions := listActiveExclusions(card, r.clock.Now())
	if len(exclusions) < len(card.Status.Shed) {
		// The write triggers another reconcile.
		return reconcile.Result{}, client.IgnoreNotFound(r.writeExclusions(ctx, card, exclusions))
	}
	needsPolling, err := r.reconcileThrottling(ctx, card)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case needsPolling:
		return reconcile.Result{RequeueAfter: eviction.RetryPeriod}, nil
	case len(exclusions) > 0:
		return reconcile.Result{RequeueAfter: exclusions[0].At.Add(exclusionTTL).Sub(r.clock.Now())}, nil
	default:
		return reconcile.Result{}, nil
	}
}

// reconcileThrottling evicts a tenant of card if that helps a deadline-bound pod. needsPolling means that another
// eviction may become necessary without a change to card, so that the caller must poll.
func (r *Reconciler) reconcileThrottling(ctx context.Context, card *v1alpha1.GPUCard) (needsPolling bool, err error) {
	record := r.throttleRecords[card.Name]
	if !isThrottled(card) && record == nil {
		return false, nil
	}
	var nodePods corev1.PodList
	if err := r.apiReader.List(ctx, &nodePods, kube.MatchNodeName(card.Spec.NodeName)); err != nil {
		return false, fmt.Errorf("listing the pods of node %q: %w", card.Spec.NodeName, err)
	}
	tenants := listTenants(card, nodePods.Items)
	if hasThrottledDeadlineBoundTenant(card, tenants) {
		r.throttleRecords[card.Name] = newThrottleRecord(tenants, r.clock.Now())
		return true, r.evictForThrottledPod(ctx, card, tenants)
	}
	if record == nil {
		return false, nil
	}

	// The clock was throttled earlier, and a deadline-bound pod may have restarted since.
	hasExcessPower := card.Status.Power != nil && len(card.Status.Power.Overdrawn) > 0
	if !hasExcessPower || r.clock.Since(record.throttledAt) >= throttleRecordTTL {
		delete(r.throttleRecords, card.Name)
		return false, nil
	}
	// The controller does not watch unbound pods, so it polls for a restarted one while the excess lasts.
	return true, r.evictForRestartedPod(ctx, card, nodePods.Items, record)
}

// isThrottled reports whether the agent reports that the clock of card is throttled. A card that is not Ready does not
// count, because its agent may be unavailable and its status out of date.
func isThrottled(card *v1alpha1.GPUCard) bool {
	power := card.Status.Power
	return power != nil && len(power.SaggingUnder) > 0 && meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionReady)
}

// hasThrottledDeadlineBoundTenant reports whether a deadline-bound pod that is not terminating has run throughout the
// current throttling.
func hasThrottledDeadlineBoundTenant(card *v1alpha1.GPUCard, tenants []tenant) bool {
	if !isThrottled(card) {
		return false
	}
	return slices.ContainsFunc(tenants, func(candidate tenant) bool {
		return isDeadlineBound(candidate) && isThrottledTenant(card, candidate)
	})
}
