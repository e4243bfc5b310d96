package kueueworkload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// A pod is matched to its pod set by Kueue's annotation and label. Kueue adds those only with its
// TopologyAwareScheduling feature gate, so Berth's check adds v1alpha1.AnnotationWorkload: the fallback annotation.

// chooseReservationKey returns the key by which the pods of podSet find their reservation. pod is the result of buildPod.
func chooseReservationKey(workload *kueue.Workload, podSet *kueue.PodSet, pod *corev1.Pod) state.ReservationKey {
	// The template of a copied Job keeps the fallback annotation of the original, so its pods are matched by their owner.
	isElastic := metav1.HasAnnotation(pod.ObjectMeta, state.AnnotationKueueSliceName)
	isCopy := metav1.HasAnnotation(podSet.Template.ObjectMeta, v1alpha1.AnnotationWorkload) && !isElastic
	owner := metav1.GetControllerOfNoCopy(workload)
	isOwnedByJob := owner != nil && owner.APIVersion == "batch/v1" && owner.Kind == "Job"
	if isCopy && isOwnedByJob {
		return state.ReservationKey{Namespace: workload.Namespace, ControllerUID: owner.UID}
	}
	return state.NewPodSetKey(pod)
}

// includesPod reports whether pod belongs to this pod set of workload.
func (s *PodSet) includesPod(workload *kueue.Workload, pod *corev1.Pod) bool {
	if s.Key == state.NewPodSetKey(pod) || s.Key == state.NewControllerKey(pod) {
		return true
	}
	return s.matchesStoredAnnotation(workload, pod)
}

// matchesStoredAnnotation reports whether pod has the fallback annotation that a check in the status of workload
// assigned to this pod set. The stored value is compared because its format depends on the release that wrote it.
// Kueue's own annotation takes precedence, so a pod that has it never matches.
func (s *PodSet) matchesStoredAnnotation(workload *kueue.Workload, pod *corev1.Pod) bool {
	annotation := pod.Annotations[v1alpha1.AnnotationWorkload]
	if annotation == "" || metav1.HasAnnotation(pod.ObjectMeta, state.AnnotationKueueWorkload) {
		return false
	}
	for _, check := range workload.Status.AdmissionChecks {
		for _, update := range check.PodSetUpdates {
			if string(update.Name) == s.Pod.Name && update.Annotations[v1alpha1.AnnotationWorkload] == annotation {
				return true
			}
		}
	}
	return false
}

// keyPodGroupName is the label or annotation that has the name of a pod group's Workload.
const keyPodGroupName = "kueue.x-k8s.io/pod-group-name"

// ManagesPod reports whether Kueue manages pod directly, alone or in a group, as workload.
func ManagesPod(workload *kueue.Workload, pod *corev1.Pod) bool {
	return isInPodGroup(workload, pod) || isOwnedByPod(workload, pod)
}

// PodIndex finds the Workload for which ManagesPod is true, without a scan of all Workloads.
type PodIndex struct {
	workloadsByName     map[string]*kueue.Workload
	workloadsByOwnerUID map[types.UID]*kueue.Workload
}

// NewPodIndex indexes the Workloads of one namespace.
func NewPodIndex(workloads []kueue.Workload) PodIndex {
	index := PodIndex{workloadsByName: map[string]*kueue.Workload{}, workloadsByOwnerUID: map[types.UID]*kueue.Workload{}}
	for i := range workloads {
		workload := &workloads[i]
		index.workloadsByName[workload.Name] = workload
		for _, owner := range workload.OwnerReferences {
			index.workloadsByOwnerUID[owner.UID] = workload
		}
	}
	return index
}

// FindWorkload returns the Workload as which Kueue manages pod directly, or nil.
func (i PodIndex) FindWorkload(pod *corev1.Pod) *kueue.Workload {
	return cmp.Or(i.workloadsByName[pod.Labels[keyPodGroupName]], i.workloadsByName[pod.Annotations[keyPodGroupName]], i.workloadsByOwnerUID[pod.UID])
}

// isInPodGroup reports whether pod is in the group of pods that Kueue manages directly as workload.
func isInPodGroup(workload *kueue.Workload, pod *corev1.Pod) bool {
	hasGroupName := pod.Labels[keyPodGroupName] == workload.Name || pod.Annotations[keyPodGroupName] == workload.Name
	return hasGroupName && pod.Namespace == workload.Namespace
}

// isOwnedByPod reports whether pod owns workload, as a pod that Kueue manages directly does.
func isOwnedByPod(workload *kueue.Workload, pod *corev1.Pod) bool {
	return slices.ContainsFunc(workload.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.UID == pod.UID
	})
}

// BuildPodSetUpdates returns the updates that add the fallback annotation that state.NewPodSetKey reads. A template that
// has the annotation keeps it, since Kueue fails a Job permanently when an update conflicts with its template.
func BuildPodSetUpdates(workload *kueue.Workload) []kueue.PodSetUpdate {
	var updates []kueue.PodSetUpdate
	for i := range workload.Spec.PodSets {
		podSet := &workload.Spec.PodSets[i]
		if metav1.HasAnnotation(podSet.Template.ObjectMeta, v1alpha1.AnnotationWorkload) {
			continue
		}
		annotations := map[string]string{v1alpha1.AnnotationWorkload: workload.Name + "/" + string(podSet.Name)}
		updates = append(updates, kueue.PodSetUpdate{Name: podSet.Name, Annotations: annotations})
	}
	return updates
}
