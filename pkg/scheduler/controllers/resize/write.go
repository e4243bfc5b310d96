package resize

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/klog/v2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/resize"
)

const (
	// minRefreshInterval limits the writes that only update the figures in a message, which follow measured usage.
	minRefreshInterval = 30 * time.Second
	// maxMessageLength, in bytes, is the API server's limit on the note of an event.
	maxMessageLength = 1024
)

// errDraining is the result of every request after Drain.
var errDraining = errors.New("the scheduler is shutting down")

// podWrite is one change of a pod's condition, and optionally of its grant.
type podWrite struct {
	// pod has the resourceVersion that is the precondition of the write.
	pod *corev1.Pod
	// record is nil if the grant does not change.
	record      *grant.Record
	status      resize.Status
	targets     []resize.Target
	isDryRun    bool
	isCommitted bool
}

// sendGrantWrite sends tracked.grantWrite, unless it is known to be committed.
func (c *Controller) sendGrantWrite(ctx context.Context, tracked *podState) error {
	write := tracked.grantWrite
	if write.isCommitted {
		return nil
	}
	err := c.commitWrite(ctx, tracked, write)
	if !isRejection(err) {
		return err
	}
	status := resize.Status{Cause: resize.CauseWriteRejected, Message: describeRejection(err)}
	return errors.Join(err, c.sendConditionWrite(ctx, tracked, &podWrite{pod: write.pod, status: status, targets: write.targets}))
}

// sendConditionWrite sends a write that has no grant, unless the pod's condition is current enough.
func (c *Controller) sendConditionWrite(ctx context.Context, tracked *podState, write *podWrite) error {
	old := request.FindResizedCondition(write.pod)
	if old != nil && old.Reason == write.status.Reason() {
		isUnchanged := old.Message == truncateMessage(write.status.Message)
		last := tracked.lastReport
		isRefresh := last.cause == write.status.Cause && slices.Equal(last.targets, write.targets) &&
			(last.cause == resize.CauseInsufficientVRAM || last.cause == resize.CauseAgentBlocked)
		if isUnchanged || (isRefresh && c.options.Clock.Since(last.time) < minRefreshInterval) {
			return nil
		}
	}
	return c.commitWrite(ctx, tracked, write)
}

// commitWrite sends write, and then logs it and records its event.
func (c *Controller) commitWrite(ctx context.Context, tracked *podState, write *podWrite) error {
	err := c.patchPod(ctx, write)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		// The concurrent write or deletion triggers another reconcile.
		return nil
	}
	if err != nil {
		return err
	}
	write.isCommitted = true

	logger := klog.FromContext(ctx).V(2)
	reason := write.status.Reason()
	if write.record != nil {
		logger.Info("Rewrote the grant of pod",
			"pod", klog.KObj(write.pod), "revision", write.record.Revision, "grants", write.record.Grants)
	}
	logger.Info("Updated the resize status of pod", "pod", klog.KObj(write.pod), "reason", reason, "message", write.status.Message)

	old := request.FindResizedCondition(write.pod)
	hasNewReason := old == nil || old.Reason != reason
	if hasNewReason {
		c.options.Metrics.ResizeTransitions.WithLabelValues(reason).Inc()
	}
	last := tracked.lastReport
	if hasNewReason || last.cause != write.status.Cause || !slices.Equal(last.targets, write.targets) {
		c.recordEvent(write)
	}
	tracked.lastReport = report{cause: write.status.Cause, targets: write.targets, time: c.options.Clock.Now()}
	return nil
}

func (c *Controller) recordEvent(write *podWrite) {
	eventType := corev1.EventTypeWarning
	if reason := write.status.Reason(); reason == v1alpha1.ReasonResized || reason == v1alpha1.ReasonResizeInProgress {
		eventType = corev1.EventTypeNormal
	}
	c.options.Recorder.Eventf(write.pod, nil, eventType, write.status.Reason(), "Resizing",
		"%s", truncateMessage(write.status.Message))
}

// patchPod changes the grant and the condition in one request. It uses the status subresource, which also accepts
// annotations, so that the scheduler needs no permission to change the spec of a pod.
func (c *Controller) patchPod(ctx context.Context, write *podWrite) error {
	patch, err := c.buildPatch(write)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{}
	if write.isDryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return c.sendRequest(ctx, func(ctx context.Context) error {
		pods := c.options.Client.Pods(write.pod.Namespace)
		_, err := pods.Patch(ctx, write.pod.Name, types.StrategicMergePatchType, patch, options, "status")
		return err
	})
}

func (c *Controller) buildPatch(write *podWrite) ([]byte, error) {
	condition := write.status.BuildCondition()
	transitionTime := metav1.NewTime(c.options.Clock.Now())
	if old := request.FindResizedCondition(write.pod); old != nil && old.Status == condition.Status {
		transitionTime = old.LastTransitionTime
	}
	patch := &corev1apply.PodApplyConfiguration{}
	patch.WithResourceVersion(write.pod.ResourceVersion)
	patch.WithStatus(corev1apply.PodStatus().WithConditions(corev1apply.PodCondition().
		WithType(condition.Type).
		WithStatus(condition.Status).
		WithReason(condition.Reason).
		WithMessage(truncateMessage(condition.Message)).
		WithLastTransitionTime(transitionTime)))
	if write.record != nil {
		encodedRecord, err := write.record.Encode()
		if err != nil {
			return nil, err
		}
		patch.WithAnnotations(map[string]string{v1alpha1.AnnotationGrant: encodedRecord})
	}
	encodedPatch, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("encoding the patch of pod %s: %w", klog.KObj(write.pod), err)
	}
	return encodedPatch, nil
}

// sendRequest calls send with a timeout, unless the Controller is draining.
func (c *Controller) sendRequest(ctx context.Context, send func(context.Context) error) error {
	c.requestGate.RLock()
	defer c.requestGate.RUnlock()
	if c.isDraining {
		return errDraining
	}
	ctx, cancel := context.WithTimeout(ctx, c.options.RequestTimeout)
	defer cancel()
	return send(ctx)
}

// isRejection reports whether err is a denial by authorization, validation or admission, which a retry does not fix.
func isRejection(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func describeRejection(err error) string {
	return "the API server rejects a new grant; check that Berth's admission policies are current: " + err.Error()
}

func truncateMessage(message string) string {
	if len(message) <= maxMessageLength {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessageLength], "")
}
