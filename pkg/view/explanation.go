package view

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// PodState determines which fields of a PodExplanation are set.
type PodState string

const (
	// PodFinished is a pod that has succeeded or failed. Phase says which.
	PodFinished PodState = "Finished"
	// PodBound is a pod that has a node and Grants.
	PodBound PodState = "Bound"
	// PodBoundWithoutGrant is a pod that has a node, and whose grant is absent or invalid. Cause says which.
	PodBoundWithoutGrant PodState = "BoundWithoutGrant"
	// PodRequestInvalid is an unbound pod whose GPU request is invalid. Cause is the validation error.
	PodRequestInvalid PodState = "RequestInvalid"
	// PodWithoutGPURequest is an unbound pod that requests no GPU. Only SchedulerStatus is set.
	PodWithoutGPURequest PodState = "WithoutGPURequest"
	// PodWithVendorRequest is an unbound pod that requests a vendor's resource instead of Berth's. Cause says what to do.
	PodWithVendorRequest PodState = "WithVendorRequest"
	// PodPendingClusterForbidden is an unbound pod in a cluster that the user cannot read. Only SchedulerStatus is set.
	PodPendingClusterForbidden PodState = "PendingClusterForbidden"
	// PodPending is an unbound pod that was evaluated against every card.
	PodPending PodState = "Pending"
)

// Sentences that every front end shows the same way.
const (
	// UnmodeledConstraintsMessage describes a PodExplanation with HasUnmodeledConstraints.
	UnmodeledConstraintsMessage = "The suggestions do not take the pod's volumes, claims, host ports, " +
		"other resources, pod affinity or topology spread into account."
	// ClusterForbiddenMessage describes the state PodPendingClusterForbidden.
	ClusterForbiddenMessage = "To see the result for each card, you need the ClusterRole berth-viewer."
)

// CardResult says whether a pod fits one card, and if not, why and what would help.
type CardResult = explain.CardResult

// CardGroup is the cards that reject a pod for the same reason.
type CardGroup = explain.CardGroup

// PodExplanation says where a pod runs, or why it is pending.
type PodExplanation struct {
	Namespace string
	Name      string
	// Workload is the kind and name of the pod's workload, such as deployment/llm.
	Workload string
	// PodGroup is the name of the pod's PodGroup, if it has one.
	PodGroup string
	NodeName string
	Phase    corev1.PodPhase
	State    PodState
	// Reason identifies the cause that must be resolved first. Message describes it, unless State says everything.
	Reason  ReasonCode
	Message string
	// Cause is the error text for PodBoundWithoutGrant, PodRequestInvalid and PodWithVendorRequest.
	Cause  string
	Grants []grant.Grant
	// Caps has the current caps of a bound pod's burstable containers.
	Caps []ContainerCap
	// Resize is set for a bound pod whose resize is not complete.
	Resize *Resize
	// CreateErrors has an entry for each container of a bound pod that waits in CreateContainerError.
	CreateErrors []ContainerCreateError

	Requests []ContainerRequest
	// SizingNotes name the containers that right-sizing would grant less than their limit.
	SizingNotes []string
	// Notes are sentences that apply to the pod as a whole, not to one card.
	Notes []string
	// Groups divides all cards by their cause, closest first.
	Groups []CardGroup
	// Cards has the closest card first.
	Cards []CardResult
	// OmittedCardCount is the number of cards that are not in Cards.
	OmittedCardCount int
	// HasUnmodeledConstraints is set if the pod has constraints that the suggestions in Cards ignore.
	HasUnmodeledConstraints bool
	// SchedulerStatus says what the pod waits for apart from cards. It is empty if Cards explain the wait.
	SchedulerStatus string
}

// ContainerCreateError is the reason that the runtime or the agent has not created a container, such as borrowed VRAM
// that is being reclaimed.
type ContainerCreateError struct {
	Container string
	Message   string
}

// ContainerRequest is one of a container's GPU limits.
type ContainerRequest struct {
	Container string
	// Limits is the limit as the pod's spec writes it, followed by the container's minimum, SM and power limits.
	Limits string
}

func (e *podExplainer) explainPod(ctx context.Context, pod *corev1.Pod) (*PodExplanation, error) {
	explanation := &PodExplanation{
		Namespace: pod.Namespace,
		Name:      pod.Name,
		Workload:  workload.ResolveIdentity(pod).FormatKindAndName(),
		NodeName:  pod.Spec.NodeName,
		Phase:     pod.Status.Phase,
	}
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		explanation.PodGroup = *group.PodGroupName
	}
	var err error
	switch {
	case state.IsFinished(pod):
		explanation.State = PodFinished
	case pod.Spec.NodeName != "":
		explanation.setGrants(pod)
		explanation.Caps, err = e.reader.readCurrentCaps(ctx, pod, explanation.Grants)
		if err != nil {
			return nil, err
		}
	default:
		if err := e.explainUnboundPod(ctx, pod, explanation); err != nil {
			return nil, err
		}
	}
	if explanation.Reason == "" {
		explanation.Reason = ReasonCode(explanation.State)
		explanation.Message = explanation.Cause
	}
	return explanation, nil
}

func (e *PodExplanation) setGrants(pod *corev1.Pod) {
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	if err != nil {
		e.State = PodBoundWithoutGrant
		e.Cause = err.Error()
		return
	}
	e.State = PodBound
	e.Grants = record.Grants
	e.Resize = findPodResize(pod)
	e.CreateErrors = listCreateErrors(pod)
}

func listCreateErrors(pod *corev1.Pod) []ContainerCreateError {
	var createErrors []ContainerCreateError
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Reason == "CreateContainerError" {
			createErrors = append(createErrors, ContainerCreateError{Container: status.Name, Message: waiting.Message})
		}
	}
	return createErrors
}

// explainUnboundPod fills in the explanation of a pod that has no node.
func (e *podExplainer) explainUnboundPod(ctx context.Context, pod *corev1.Pod, explanation *PodExplanation) error {
	claims, err := e.reader.readClaims(ctx, pod)
	if err != nil {
		return err
	}
	admissionMessage, err := e.describeGatedPod(ctx, pod)
	if err != nil {
		return err
	}
	pending := explain.PendingPod{Pod: pod, Claims: claims, AdmissionMessage: admissionMessage}

	podRequest, validationErr := request.Parse(pod)
	if validationErr != nil {
		explanation.State = PodRequestInvalid
		explanation.Cause = validationErr.Error()
		return nil //nolint:nilerr // An invalid request is the result to report, not a failure to read.
	}
	if podRequest == nil && len(rewrite.ListDeviceResources(pod)) > 0 {
		explanation.State = PodWithVendorRequest
		explanation.SchedulerStatus = findSchedulerCause(pending, false).message
		explanation.Cause, err = e.describeVendorRequest(pod)
		return err
	}
	if podRequest == nil {
		explanation.State = PodWithoutGPURequest
		explanation.SchedulerStatus = findSchedulerCause(pending, false).message
		return nil
	}

	var notesGroup errgroup.Group
	notesGroup.Go(func() (err error) {
		explanation.Notes, err = e.listNodePoolNotes(ctx, pod)
		return err
	})
	cluster, err := e.readCluster()
	if err := notesGroup.Wait(); err != nil {
		return err
	}
	if apierrors.IsForbidden(err) {
		explanation.State = PodPendingClusterForbidden
		cause := findSchedulerCause(pending, true)
		explanation.Reason = cause.reason
		explanation.Message = cause.message
		explanation.SchedulerStatus = cause.message
		return nil
	}
	if err != nil {
		return err
	}
	e.evaluateCards(cluster, pending, podRequest, explanation)
	return nil
}

// evaluateCards fills in the fields of a PodPending explanation.
func (e *podExplainer) evaluateCards(cluster *clusterCopy, pending explain.PendingPod, podRequest *request.Request, result *PodExplanation) {
	pod := pending.Pod
	sizedRequest := cluster.ComputeEffectiveRequest(pod, podRequest)
	report := e.evaluatePod(cluster, pod, sizedRequest)
	fitsSomeCard := len(report.Cards) > 0 && report.Cards[0].Fits

	result.State = PodPending
	result.Requests = listContainerRequests(pod, podRequest)
	result.SizingNotes = cluster.DescribeSizing(pod, podRequest, sizedRequest)
	result.Notes = append(result.Notes, listReportNotes(report)...)
	result.Groups = report.Groups
	result.Cards = report.Cards
	result.OmittedCardCount = report.OmittedCardCount
	result.HasUnmodeledConstraints = !fitsSomeCard && fit.HasUnmodeledConstraints(pod)

	pending.Reservation = cluster.FindReservation(pod)
	pending.ClusterPods = cluster.objects.Pods
	cause := findPendingCause(pending, report)
	result.Reason = cause.reason
	result.Message = cause.message
	waitsForMoreThanCards := fitsSomeCard || pending.DescribeWait() != "" || !isSeenByBerthScheduler(pod)
	if waitsForMoreThanCards {
		result.SchedulerStatus = findSchedulerCause(pending, true).message
	}
}

// isSeenByBerthScheduler reports whether a scheduler that can grant cards has evaluated the pod.
func isSeenByBerthScheduler(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName != corev1.DefaultSchedulerName &&
		len(pod.Spec.SchedulingGates) == 0 &&
		len(pod.Status.Conditions) > 0
}

func listReportNotes(report explain.Report) []string {
	var notes []string
	if report.SearchLimitReached {
		notes = append(notes, explain.SearchLimitMessage)
	}
	if report.RolloutMessage != "" {
		notes = append(notes, report.RolloutMessage)
	}
	if report.NonPreemptibleMessage != "" {
		notes = append(notes, report.NonPreemptibleMessage)
	}
	return notes
}

func listContainerRequests(pod *corev1.Pod, podRequest *request.Request) []ContainerRequest {
	limitsByContainer := map[string]corev1.ResourceList{}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		limitsByContainer[container.Name] = container.Resources.Limits
	}
	var requests []ContainerRequest
	// A limit that spans several cards is a run of equal card requests.
	for _, cardRequest := range slices.Compact(podRequest.ListCardRequests()) {
		requests = append(requests, ContainerRequest{
			Container: cardRequest.Container,
			Limits:    formatLimits(&cardRequest, limitsByContainer[cardRequest.Container]),
		})
	}
	return requests
}

func formatLimits(cardRequest *request.CardRequest, limits corev1.ResourceList) string {
	quantity := limits[corev1.ResourceName(cardRequest.ResourceName())]
	text := fmt.Sprintf("%s %s", cardRequest.ResourceName(), quantity.String())
	if cardRequest.Kind == request.KindSharedVRAM && cardRequest.CardCount > 1 {
		text += fmt.Sprintf(" over %d cards", cardRequest.CardCount)
	}
	for _, name := range []corev1.ResourceName{v1alpha1.ResourceVRAMMin, v1alpha1.ResourceSM, v1alpha1.ResourceWatts} {
		if quantity, ok := limits[name]; ok {
			text += fmt.Sprintf(", %s %s", name, quantity.String())
		}
	}
	return text
}
