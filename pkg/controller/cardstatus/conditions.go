package cardstatus

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

// computeFullyBudgetedCondition returns the FullyBudgeted condition, which is true if every process that uses the card
// has a grant. usage is nil if the card is not measured.
func computeFullyBudgetedCondition(usage *v1alpha1.Usage) metav1.Condition {
	if usage == nil {
		return metav1.Condition{
			Type:    v1alpha1.ConditionFullyBudgeted,
			Status:  metav1.ConditionUnknown,
			Reason:  v1alpha1.ReasonUnmeasured,
			Message: "the card's usage is not measured",
		}
	}
	if unmanagedUsers := explain.ListUnmanagedUsers(usage); len(unmanagedUsers) > 0 {
		return metav1.Condition{
			Type:    v1alpha1.ConditionFullyBudgeted,
			Status:  metav1.ConditionFalse,
			Reason:  v1alpha1.ReasonUngrantedUse,
			Message: fmt.Sprintf("used without a grant by %.500s", strings.Join(unmanagedUsers, ", ")),
		}
	}
	return metav1.Condition{
		Type:    v1alpha1.ConditionFullyBudgeted,
		Status:  metav1.ConditionTrue,
		Reason:  v1alpha1.ReasonAllGranted,
		Message: "every process that uses the card has a grant",
	}
}

// computeQuarantinedCondition returns the Quarantined condition, which is true once the agent has abandoned the
// recovery of card from a fault.
func computeQuarantinedCondition(card *v1alpha1.GPUCard) metav1.Condition {
	recovery := card.Status.Recovery
	if recovery == nil || recovery.Phase != v1alpha1.RecoveryGaveUp {
		return metav1.Condition{
			Type:    v1alpha1.ConditionQuarantined,
			Status:  metav1.ConditionFalse,
			Reason:  v1alpha1.ReasonInService,
			Message: "the card is not quarantined",
		}
	}
	return metav1.Condition{
		Type:   v1alpha1.ConditionQuarantined,
		Status: metav1.ConditionTrue,
		Reason: v1alpha1.ReasonDeviceFault,
		Message: fmt.Sprintf("%s; %s; to end the quarantine, run kubectl berth release %s",
			recovery.Fault, recovery.Message, card.Name),
	}
}
