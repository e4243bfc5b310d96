// Package policystatus writes the status of each GPUPolicy, which shows whether the policy has any effect.
package policystatus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/policy"
	"github.com/berth-sh/berth/pkg/kube/eventhandler"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpupolicies/status,verbs=update

// batchPeriod delays the reconcile after a change of cards. A reconcile reads every card, and every agent watches the
// policies, so the cards of many new nodes must not each cause one.
const batchPeriod = time.Second

// Reconciler reconciles all GPUPolicies together, so its queue has only the empty request.
type Reconciler struct {
	client client.Client
	clock  clock.PassiveClock
}

// NewReconciler returns a Reconciler.
func NewReconciler(cachedClient client.Client, clock clock.PassiveClock) *Reconciler {
	return &Reconciler{client: cachedClient, clock: clock}
}

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("policystatus").
		Watches(&v1alpha1.GPUPolicy{}, eventhandler.New(handlePolicyChange)).
		Watches(&v1alpha1.GPUCard{}, eventhandler.New(handleCardChange)).
		Complete(r)
}

// handlePolicyChange reconciles at once after a change of spec. The reconciler's own writes are batched, because each
// would otherwise cause the next one for as long as cards are being added.
func handlePolicyChange(oldPolicy, newPolicy *v1alpha1.GPUPolicy, queue eventhandler.Queue) {
	switch {
	case newPolicy == nil:
	case oldPolicy == nil || oldPolicy.Generation != newPolicy.Generation:
		queue.Add(reconcile.Request{})
	default:
		queue.AddAfter(reconcile.Request{}, batchPeriod)
	}
}

// handleCardChange enqueues the policies after a change of a GPUCard that can affect their status.
func handleCardChange(oldCard, newCard *v1alpha1.GPUCard, queue eventhandler.Queue) {
	isUpdate := oldCard != nil && newCard != nil
	if isUpdate && maps.Equal(oldCard.Labels, newCard.Labels) && len(getMIGProfiles(oldCard)) == len(getMIGProfiles(newCard)) {
		return
	}
	queue.AddAfter(reconcile.Request{}, batchPeriod)
}

// Reconcile updates the status of every GPUPolicy. An error for one policy does not affect the others.
func (r *Reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var policies v1alpha1.GPUPolicyList
	if err := r.client.List(ctx, &policies); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing GPUPolicies: %w", err)
	}
	if len(policies.Items) == 0 {
		return reconcile.Result{}, nil
	}
	var cards v1alpha1.GPUCardList
	if err := r.client.List(ctx, &cards, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing GPUCards: %w", err)
	}

	var errs []error
	for index := range policies.Items {
		errs = append(errs, r.updateStatus(ctx, &policies.Items[index], cards.Items))
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// updateStatus writes status.matchedCards and the Applied condition of gpuPolicy if they have changed.
func (r *Reconciler) updateStatus(ctx context.Context, gpuPolicy *v1alpha1.GPUPolicy, cards []v1alpha1.GPUCard) error {
	oldStatus := gpuPolicy.Status.DeepCopy()
	matchCount, applied := evaluatePolicy(gpuPolicy, cards)
	applied.ObservedGeneration = gpuPolicy.Generation
	applied.LastTransitionTime = metav1.NewTime(r.clock.Now())
	gpuPolicy.Status.MatchedCards = matchCount
	meta.SetStatusCondition(&gpuPolicy.Status.Conditions, applied)
	if equality.Semantic.DeepEqual(*oldStatus, gpuPolicy.Status) {
		return nil
	}
	if err := r.client.Status().Update(ctx, gpuPolicy); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("updating the status of GPUPolicy %q: %w", gpuPolicy.Name, err)
	}
	return nil
}

// evaluatePolicy returns the number of cards that gpuPolicy matches, and its Applied condition.
func evaluatePolicy(gpuPolicy *v1alpha1.GPUPolicy, cards []v1alpha1.GPUCard) (matchCount int32, applied metav1.Condition) {
	selector, err := policy.ParseSelector(gpuPolicy)
	if err != nil {
		message := fmt.Sprintf("spec.selector matches nothing: %.1000s", err)
		return 0, newAppliedCondition(metav1.ConditionFalse, v1alpha1.ReasonInvalidSelector, message)
	}
	reportedProfiles := sets.New[string]()
	for index := range cards {
		if !selector.Matches(labels.Set(cards[index].Labels)) {
			continue
		}
		matchCount++
		for _, profile := range getMIGProfiles(&cards[index]) {
			reportedProfiles.Insert(profile.Name)
		}
	}
	if matchCount == 0 {
		message := "spec.selector matches no GPUCard; see `kubectl get gpucards --show-labels`"
		return 0, newAppliedCondition(metav1.ConditionFalse, v1alpha1.ReasonNoCardsMatched, message)
	}

	var unknownProfiles []string
	for _, name := range gpuPolicy.Spec.MIGProfiles {
		if !reportedProfiles.Has(mig.ToDriverName(name)) {
			unknownProfiles = append(unknownProfiles, name)
		}
	}
	if len(unknownProfiles) > 0 {
		message := fmt.Sprintf("no matched card has %s from spec.migProfiles; the rest of the policy applies",
			strings.Join(unknownProfiles, ", "))
		return matchCount, newAppliedCondition(metav1.ConditionFalse, v1alpha1.ReasonUnknownProfile, message)
	}
	message := "the policy applies to the cards that it matches"
	return matchCount, newAppliedCondition(metav1.ConditionTrue, v1alpha1.ReasonCardsMatched, message)
}

func newAppliedCondition(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: v1alpha1.ConditionApplied, Status: status, Reason: reason, Message: message}
}

func getMIGProfiles(card *v1alpha1.GPUCard) []v1alpha1.MIGProfile {
	if card.Status.Hardware == nil {
		return nil
	}
	return card.Status.Hardware.MIGProfiles
}
