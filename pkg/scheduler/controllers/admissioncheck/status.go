package admissioncheck

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/controllerutil"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// checkUpdate is the part of a Workload's status that Berth writes.
type checkUpdate struct {
	state               kueue.CheckState
	message             string
	requeueAfterSeconds *int32
	// endReason is the reason of ConditionReservationEnded. A Ready update without one removes that condition.
	endReason string
}

// patchOperation is one step of a JSON patch. Unlike an update, a patch preserves the fields that a later version of
// Kueue adds.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// isBerthCheck reports whether checkState belongs to an AdmissionCheck that names Berth as its controller.
func (c *controller) isBerthCheck(checkState kueue.AdmissionCheckState) bool {
	check := controllerutil.GetCachedObject[*kueue.AdmissionCheck](c.checks, string(checkState.Name))
	return check != nil && check.Spec.ControllerName == v1alpha1.CardFitController
}

// getCheckState returns the state of Berth's check, or the zero value if the check does not apply to workload.
func (c *controller) getCheckState(workload *kueue.Workload) kueue.AdmissionCheckState {
	index := slices.IndexFunc(workload.Status.AdmissionChecks, c.isBerthCheck)
	if index < 0 {
		return kueue.AdmissionCheckState{}
	}
	return workload.Status.AdmissionChecks[index]
}

// updateCheck writes update if workload is still the current version. Otherwise isWritten is false and err is nil,
// because the concurrent change triggers another reconcile.
func (c *controller) updateCheck(
	ctx context.Context, workload *kueue.Workload, update checkUpdate,
) (isWritten bool, err error) {
	patch, err := json.Marshal(c.buildStatusPatch(workload, update))
	if err != nil {
		return false, fmt.Errorf("encoding the status patch: %w", err)
	}
	err = c.kueueClient.patchWorkloadStatus(ctx, workload, patch)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("setting the admission check to %s: %w", update.state, err)
	}
	klog.FromContext(ctx).V(2).Info("Updated admission check",
		"workload", klog.KObj(workload), "state", update.state, "message", update.message)
	c.CountUpdate(string(update.state))
	return true, nil
}

// buildStatusPatch returns the JSON patch that applies update to Berth's checks in workload. The first operation makes
// the patch fail with a conflict if the Workload has changed.
func (c *controller) buildStatusPatch(workload *kueue.Workload, update checkUpdate) []patchOperation {
	now := metav1.NewTime(c.Clock.Now())
	operations := []patchOperation{{Op: "replace", Path: "/metadata/resourceVersion", Value: workload.ResourceVersion}}
	for index, checkState := range workload.Status.AdmissionChecks {
		if !c.isBerthCheck(checkState) {
			continue
		}
		operations = append(operations, patchOperation{
			Op:    "replace",
			Path:  fmt.Sprintf("/status/admissionChecks/%d", index),
			Value: buildCheckState(workload, checkState, update, now),
		})
	}
	if update.state == kueue.CheckStateReady {
		operations = append(operations, buildConditionOperations(workload, update, now)...)
	}
	return operations
}

// buildCheckState returns checkState with update applied. A transition to Ready adds the podSetUpdates of a Workload
// that requests a GPU.
func buildCheckState(
	workload *kueue.Workload, checkState kueue.AdmissionCheckState, update checkUpdate, now metav1.Time,
) kueue.AdmissionCheckState {
	checkState.Message = update.message
	checkState.RequeueAfterSeconds = update.requeueAfterSeconds
	// Kueue makes podSetUpdates immutable while the state stays Ready.
	if checkState.State == update.state {
		return checkState
	}
	checkState.State = update.state
	checkState.LastTransitionTime = now
	checkState.PodSetUpdates = nil
	if update.state == kueue.CheckStateReady && update.endReason != kueueworkload.ReasonNoGPURequest {
		checkState.PodSetUpdates = kueueworkload.BuildPodSetUpdates(workload)
	}
	return checkState
}

// buildConditionOperations sets or removes ConditionReservationEnded.
func buildConditionOperations(workload *kueue.Workload, update checkUpdate, now metav1.Time) []patchOperation {
	var operations []patchOperation
	index := slices.IndexFunc(workload.Status.Conditions, func(condition metav1.Condition) bool {
		return condition.Type == kueueworkload.ConditionReservationEnded
	})
	if index >= 0 {
		operations = append(operations, patchOperation{Op: "remove", Path: fmt.Sprintf("/status/conditions/%d", index)})
	}
	if update.endReason == "" {
		return operations
	}
	condition := metav1.Condition{
		Type:               kueueworkload.ConditionReservationEnded,
		Status:             metav1.ConditionTrue,
		Reason:             update.endReason,
		Message:            update.message,
		LastTransitionTime: now,
		ObservedGeneration: workload.Generation,
	}
	return append(operations, patchOperation{Op: "add", Path: "/status/conditions/-", Value: condition})
}
