package podcache

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// reasonCreateContainerError is the kubelet's waiting reason for a container that the agent has rejected.
const reasonCreateContainerError = "CreateContainerError"

// Pod is the cached form of a bound pod. Its fields must not be modified.
type Pod struct {
	// Pod contains the fields that kube.TrimObject keeps, the creation time and the controller reference. A pod with a grant
	// also has its labels.
	*corev1.Pod
	// Containers summarizes the init containers and the app containers.
	Containers []Container
	// HasCreateError means that the creation of a container with a grant has failed, and that every other container
	// with a grant has either completed or never run.
	HasCreateError bool
	// IsResizeBlocked means that the scheduler has reported a resize of the pod as pending or infeasible.
	IsResizeBlocked bool
	// BindTime and FinishTime are set only for a pod with a grant. FinishTime is when the last container of a finished pod
	// terminated. Each is zero if the pod's status does not have it.
	BindTime   time.Time
	FinishTime time.Time
}

// Container contains what the controller needs of a container's spec and status.
type Container struct {
	Name           string
	IsInit         bool
	WorkingSetName string
	// Fingerprint is the result of workload.ComputeFingerprint.
	Fingerprint string
	// VRAMLimit and VRAMMin are the limits berth.sh/vram and berth.sh/vram-min, or zero.
	VRAMLimit resource.Quantity
	VRAMMin   resource.Quantity
	// Watts is the limit berth.sh/watts, or 0.
	Watts int32
	// HasResizeAnnotation means that a user has chosen the container's budget.
	HasResizeAnnotation bool
	// LastCrashTime is when the container's own process last failed. It is zero if the container has not failed, or if
	// the pod has no grant.
	LastCrashTime metav1.Time
}

// Transform is the informer's transform function. It converts a *corev1.Pod to a *Pod, and returns any other object
// unchanged, since an informer may transform an object twice.
func Transform(object any) (any, error) {
	fullPod, isFullPod := object.(*corev1.Pod)
	if !isFullPod {
		return object, nil
	}
	trimmed, err := kube.TrimObject(fullPod)
	if err != nil {
		return nil, fmt.Errorf("trimming pod %s/%s: %w", fullPod.Namespace, fullPod.Name, err)
	}
	pod := &Pod{Pod: trimmed.(*corev1.Pod), HasCreateError: hasCreateError(fullPod), IsResizeBlocked: isResizeBlocked(fullPod)}
	pod.CreationTimestamp = fullPod.CreationTimestamp
	if fullPod.Annotations[v1alpha1.AnnotationGrant] != "" {
		pod.Labels = fullPod.Labels
		pod.BindTime = findBindTime(fullPod)
		pod.FinishTime = findFinishTime(fullPod)
	}
	if owner := workload.GetController(fullPod); owner != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	for index := range fullPod.Spec.InitContainers {
		container := summarizeContainer(fullPod, &fullPod.Spec.InitContainers[index])
		container.IsInit = true
		pod.Containers = append(pod.Containers, container)
	}
	for index := range fullPod.Spec.Containers {
		pod.Containers = append(pod.Containers, summarizeContainer(fullPod, &fullPod.Spec.Containers[index]))
	}
	return pod, nil
}

func summarizeContainer(pod *corev1.Pod, container *corev1.Container) Container {
	_, hasResizeAnnotation := pod.Annotations[request.GetResizeKey(container.Name)]
	return Container{
		Name:                container.Name,
		WorkingSetName:      workload.GetWorkingSetName(pod, container.Name),
		Fingerprint:         workload.ComputeFingerprint(pod, container.Name),
		VRAMLimit:           container.Resources.Limits[v1alpha1.ResourceVRAM],
		VRAMMin:             container.Resources.Limits[v1alpha1.ResourceVRAMMin],
		Watts:               int32(container.Resources.Limits.Name(v1alpha1.ResourceWatts, resource.DecimalSI).Value()),
		HasResizeAnnotation: hasResizeAnnotation,
		LastCrashTime:       findLastCrashTime(pod, container.Name),
	}
}

func findBindTime(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionTrue {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

func findFinishTime(pod *corev1.Pod) time.Time {
	var finishTime time.Time
	if !state.IsFinished(pod) {
		return finishTime
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if terminated := status.State.Terminated; terminated != nil && terminated.FinishedAt.After(finishTime) {
			finishTime = terminated.FinishedAt.Time
		}
	}
	return finishTime
}

func isResizeBlocked(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		isBlocked := condition.Reason == v1alpha1.ReasonResizePending || condition.Reason == v1alpha1.ReasonResizeInfeasible
		return condition.Type == v1alpha1.PodConditionResized && isBlocked
	})
}

// findLastCrashTime returns when the named container last terminated, if that termination was a crash. It returns the
// zero time otherwise, and for a pod without a grant.
func findLastCrashTime(pod *corev1.Pod, containerName string) metav1.Time {
	if pod.Annotations[v1alpha1.AnnotationGrant] == "" {
		return metav1.Time{}
	}
	return workload.FindLastCrashTime(pod, containerName)
}

// hasCreateError reports whether the creation of a container with a grant has failed, while every other container with
// a grant has either completed or never run.
func hasCreateError(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodPending || len(pod.Status.ContainerStatuses) == 0 {
		return false
	}
	record, _ := grant.ParseRecord(pod.UID, pod.Annotations) // A missing or invalid record has no grants.
	hasError := false
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		hasGrant := slices.ContainsFunc(record.Grants, func(g grant.Grant) bool { return g.Container == status.Name })
		hasCompleted := status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
		if !hasGrant || hasCompleted {
			continue
		}
		hasRun := status.State.Waiting == nil || status.LastTerminationState.Terminated != nil
		if hasRun {
			return false
		}
		if status.State.Waiting.Reason == reasonCreateContainerError {
			hasError = true
		}
	}
	return hasError
}
