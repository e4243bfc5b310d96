package simulate

import (
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// existingPods describes the pods that a cluster already runs for one planned workload.
type existingPods struct {
	planned Workload
	// kept are the placements of the pods that match the planned workload, and stay where they are.
	kept []PodPlacement
	// replacedCount is the number of running pods that the planned workload replaces.
	replacedCount int
}

// matchExistingPods returns the existing pods of each of workloads, by workload key. It also returns the pods that
// remain in the cluster: the kept ones, and those of all other workloads.
func matchExistingPods(
	pods []corev1.Pod, workloads []Workload,
) (byWorkloadKey map[string]*existingPods, remainingPods []corev1.Pod) {
	byWorkloadKey = map[string]*existingPods{}
	for _, planned := range workloads {
		byWorkloadKey[workload.GetKey(planned.Pod)] = &existingPods{planned: planned}
	}
	remainingPods = make([]corev1.Pod, 0, len(pods))
	for i := range pods {
		pod := &pods[i]
		existing := byWorkloadKey[workload.GetManifestKey(pod)]
		switch {
		case existing == nil:
			remainingPods = append(remainingPods, *pod)
		case pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil:
			// A pending or terminating pod of a planned workload is dropped.
		case existing.canKeep(pod):
			existing.kept = append(existing.kept, getPlacement(pod))
			remainingPods = append(remainingPods, *pod)
		default:
			existing.replacedCount++
		}
	}
	return byWorkloadKey, remainingPods
}

// canKeep reports whether the workload needs another replica, and pod has the planned request and node selector.
func (e *existingPods) canKeep(pod *corev1.Pod) bool {
	if len(e.kept) == e.planned.Replicas {
		return false
	}
	current, err := request.ParseOrEmpty(removeResizeAnnotations(pod, e.planned.Pod))
	if err != nil {
		return false
	}
	desired, err := request.ParseOrEmpty(e.planned.Pod)
	if err != nil {
		return false
	}
	return current.Signature() == desired.Signature() && maps.Equal(pod.Spec.NodeSelector, e.planned.Pod.Spec.NodeSelector)
}

// removeResizeAnnotations returns pod without the resize annotations that template lacks. Those were set on the running
// pod, so they are no reason for its controller to replace it.
func removeResizeAnnotations(pod, template *corev1.Pod) *corev1.Pod {
	edited := *pod
	edited.Annotations = maps.Clone(pod.Annotations)
	maps.DeleteFunc(edited.Annotations, func(key, _ string) bool {
		_, isInTemplate := template.Annotations[key]
		return strings.HasPrefix(key, v1alpha1.AnnotationResizePrefix) && !isInTemplate
	})
	return &edited
}

// listNotes returns the notes that say what happens to the existing pods.
func (e *existingPods) listNotes() []string {
	var notes []string
	if len(e.kept) > 0 {
		notes = append(notes, fmt.Sprintf("The workload keeps its %s.", display.FormatCount(len(e.kept), "existing pod")))
	}
	if e.replacedCount > 0 {
		notes = append(notes, fmt.Sprintf("The workload replaces %s.", display.FormatCount(e.replacedCount, "existing pod")))
	}
	return notes
}

func getPlacement(boundPod *corev1.Pod) PodPlacement {
	if allocation := state.ParseBoundAllocation(boundPod); allocation != nil {
		return newPodPlacement(allocation)
	}
	return PodPlacement{Node: boundPod.Spec.NodeName}
}
