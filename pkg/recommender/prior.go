package recommender

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workload"
)

// ChangeFingerprint starts a history for a new revision of a container, which has this fingerprint. The previous history
// becomes status.Prior, unless isPriorMoreInformative. A rollback to the revision of status.Prior resumes that history.
func ChangeFingerprint(status *v1alpha1.WorkingSetStatus, fingerprint string, now time.Time) {
	previous := status.History
	isRollback := status.Prior != nil && status.Prior.Program == fingerprint
	hasPreviousHistory := previous.Program != ""
	shouldReplacePrior := hasPreviousHistory && (isRollback || !isPriorMoreInformative(status))

	if isRollback {
		status.History = *status.Prior
	} else {
		status.History = v1alpha1.History{Program: fingerprint, Since: metav1.NewTime(now).Rfc3339Copy()}
	}
	if shouldReplacePrior {
		status.Prior = &previous
	}
}

// isPriorMoreInformative reports whether the current history is a short one whose peak does not exceed the prior's.
// A short-lived revision must not replace such a prior.
func isPriorMoreInformative(status *v1alpha1.WorkingSetStatus) bool {
	if status.Prior == nil || workload.HasEnoughHistory(status) {
		return false
	}
	return workload.ComputePeakVRAM(status.Prior) >= workload.ComputePeakVRAM(&status.History)
}
