package cardsync

import (
	"context"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/kube"
)

// The values of the action field of the agent's events.
const (
	actionEnforce  = "Enforce"
	actionDiscover = "Survey" // The value is public, and therefore differs from the name.
	actionRecover  = "Recover"
)

// cardUpdate is the input for publishing one card.
type cardUpdate struct {
	node     *corev1.Node
	cardName string
	// current is the cached GPUCard, or nil if there is none.
	current      *v1alpha1.GPUCard
	reported     v1alpha1.GPUCardStatus
	lastSettings model.Settings
}

// publishCard creates or updates a GPUCard so that it has the agent's labels, owner and status.
func (r *Reconciler) publishCard(ctx context.Context, update cardUpdate) error {
	current := update.current
	if current == nil {
		current = &v1alpha1.GPUCard{}
	}
	currentStatus := extractAgentStatus(current.Status, update.reported.Conditions)
	desiredStatus := computeDesiredStatus(currentStatus, update.reported)
	desired := v1alpha1.GPUCard{
		Name: update.cardName,
		// With a UID, the apply fails if the card has just been deleted, and so cannot recreate it without its
		// settings.
		UID:             current.UID,
		Labels:          buildLabels(update.node.Name, desiredStatus.Hardware, current.Spec),
		OwnerReferences: kube.NewNodeOwnerReferences(update.node),
		Spec:            v1alpha1.GPUCardSpec{NodeName: update.node.Name},
	}

	if update.current == nil && hasRestorableFields(update.lastSettings) {
		restoredUID, err := r.restoreCard(ctx, &desired, update.lastSettings)
		if err != nil {
			// AlreadyExists means that the cache lags. Its pending event triggers another reconcile.
			return client.IgnoreAlreadyExists(err)
		}
		desired.UID = restoredUID
	}
	if !hasLabelsAndOwner(current, &desired) {
		if err := r.writer.Apply(ctx, desired); err != nil {
			return err
		}
	}
	if equality.Semantic.DeepEqual(currentStatus, desiredStatus) {
		return nil
	}

	r.recordReplacementEvent(current, desiredStatus.Hardware)
	if err := r.writer.ApplyStatus(ctx, update.cardName, desiredStatus); err != nil {
		return err
	}
	logr.FromContextOrDiscard(ctx).V(4).Info("Updated the GPUCard status", "card", update.cardName)
	if update.current != nil {
		r.recordRecoveryEvents(current, desiredStatus.Recovery)
	}
	return nil
}

// buildLabels returns the agent's labels of a card. The memory size comes from spec if the driver reports none.
func buildLabels(nodeName string, hardware *v1alpha1.Hardware, spec v1alpha1.GPUCardSpec) map[string]string {
	if hardware != nil && hardware.VRAM == nil {
		hardware = new(*hardware)
		hardware.VRAM = spec.VRAM
	}
	return objectname.BuildCardLabels(nodeName, hardware)
}

// extractAgentStatus returns the fields of status that the agent owns. Its conditions have the types of
// reportedConditions.
func extractAgentStatus(status v1alpha1.GPUCardStatus, reportedConditions []metav1.Condition) v1alpha1.GPUCardStatus {
	owned := v1alpha1.GPUCardStatus{
		Hardware:         status.Hardware,
		Usage:            status.Usage,
		Power:            status.Power,
		Recovery:         status.Recovery,
		ForeignInstances: status.ForeignInstances,
		SupportsResize:   status.SupportsResize,
		Budgets:          status.Budgets,
	}
	for _, reported := range reportedConditions {
		if condition := meta.FindStatusCondition(status.Conditions, reported.Type); condition != nil {
			owned.Conditions = append(owned.Conditions, *condition)
		}
	}
	return owned
}

// computeDesiredStatus returns reported, with the transition times of the unchanged conditions in current.
func computeDesiredStatus(current, reported v1alpha1.GPUCardStatus) v1alpha1.GPUCardStatus {
	desired := reported
	desired.Conditions = slices.Clone(current.Conditions)
	for _, condition := range reported.Conditions {
		meta.SetStatusCondition(&desired.Conditions, condition)
	}
	if desired.Hardware == nil {
		// The card does not respond. A fault changes neither the card's identity nor the budgets on it.
		desired.Hardware = current.Hardware
		desired.ForeignInstances = current.ForeignInstances
	}
	if differsOnlyInTime(current.Usage, reported.Usage) {
		// Otherwise, each start of an agent would write its idle cards.
		desired.Usage = current.Usage
	}
	return desired
}

// differsOnlyInTime reports whether both usages are set, and are equal apart from ObservedAt.
func differsOnlyInTime(current, reported *v1alpha1.Usage) bool {
	if current == nil || reported == nil {
		return false
	}
	reportedCopy := *reported
	reportedCopy.ObservedAt = current.ObservedAt
	return equality.Semantic.DeepEqual(*current, reportedCopy)
}

// hasLabelsAndOwner reports whether current has all labels of desired, and its one owner reference.
func hasLabelsAndOwner(current, desired *v1alpha1.GPUCard) bool {
	hasLabels := labels.SelectorFromValidatedSet(desired.Labels).Matches(labels.Set(current.Labels))
	return hasLabels && slices.Contains(current.OwnerReferences, desired.OwnerReferences[0])
}

// recordReplacementEvent records an event if newHardware is a different device from the one in the status of card.
func (r *Reconciler) recordReplacementEvent(card *v1alpha1.GPUCard, newHardware *v1alpha1.Hardware) {
	oldHardware := card.Status.Hardware
	if oldHardware == nil || oldHardware.ID == newHardware.ID {
		return
	}
	r.events.Eventf(card, nil, corev1.EventTypeWarning, v1alpha1.ReasonReplaced, actionDiscover,
		"The device at %s was %s (%s), and is now %s (%s)",
		newHardware.Address, oldHardware.Model, oldHardware.ID, newHardware.Model, newHardware.ID)
}

// recordRecoveryEvents records an event for a fault, and for a recovery, that the status of card does not show yet.
func (r *Reconciler) recordRecoveryEvents(card *v1alpha1.GPUCard, newRecovery *v1alpha1.Recovery) {
	if newRecovery == nil {
		return
	}
	oldRecovery := card.Status.Recovery
	isNewFault := oldRecovery == nil || !oldRecovery.FaultAt.Equal(&newRecovery.FaultAt)
	if isNewFault {
		r.events.Eventf(card, nil, corev1.EventTypeWarning, v1alpha1.ReasonDeviceFault, actionDiscover,
			"The card is faulty: %s", newRecovery.Fault)
	}
	if newRecovery.Phase == v1alpha1.RecoveryRecovered && (isNewFault || oldRecovery.Phase != v1alpha1.RecoveryRecovered) {
		r.events.Eventf(card, nil, corev1.EventTypeNormal, string(v1alpha1.RecoveryRecovered), actionRecover,
			"The card is back in service")
	}
}
