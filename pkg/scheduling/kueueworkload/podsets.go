package kueueworkload

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// PodSet is Count identical pods of a Workload. Its Pod has the pod set's name.
type PodSet struct {
	reservation.PodSet
	// MinCount is the number of pods that the Workload can start with.
	MinCount int
}

// FlavorGetter returns the ResourceFlavor with a name, or nil.
type FlavorGetter func(name string) *kueue.ResourceFlavor

// BuildPodSets returns the pods of workload, as Kueue and the API server will create them. HasQuota must be true for
// workload. inputs has the objects that determine the API server's defaults for a pod.
// The error wraps a *request.ValidationError or a *podadmission.RejectionError if a template is at fault.
func BuildPodSets(
	workload *kueue.Workload, getFlavor FlavorGetter, inputs podadmission.Inputs, namespacePods []corev1.Pod,
) ([]PodSet, error) {
	var podSets []PodSet
	for index := range workload.Spec.PodSets {
		podSet := &workload.Spec.PodSets[index]
		assignment := findAssignment(workload, podSet.Name)
		if assignment == nil {
			continue
		}
		// Scaling down an elastic Job lowers the count in the spec, but not in the admission.
		count := min(podSet.Count, ptr.Deref(assignment.Count, podSet.Count))
		if count == 0 {
			continue
		}
		pod, err := buildPod(workload, podSet, assignment, getFlavor)
		if err != nil {
			return nil, err
		}
		copyOwnerPodAnnotations(workload, pod, namespacePods)
		if err := inputs.Apply(pod); err != nil {
			return nil, fmt.Errorf("pod set %q: %w", podSet.Name, err)
		}
		podRequest, err := request.ParseOrEmpty(pod)
		if err != nil {
			return nil, fmt.Errorf("pod set %q: %w", podSet.Name, err)
		}
		podSets = append(podSets, PodSet{
			PodSet: reservation.PodSet{
				Pod:      pod,
				Request:  podRequest,
				Count:    int(count),
				Key:      chooseReservationKey(workload, podSet, pod),
				NodeName: pod.Spec.NodeName,
			},
			MinCount: int(min(count, ptr.Deref(podSet.MinCount, count))),
		})
	}
	return podSets, nil
}

// findAssignment returns the flavors and the count that Kueue has assigned to the named pod set, or nil.
func findAssignment(workload *kueue.Workload, name kueue.PodSetReference) *kueue.PodSetAssignment {
	assignments := workload.Status.Admission.PodSetAssignments
	for index := range assignments {
		if assignments[index].Name == name {
			return &assignments[index]
		}
	}
	return nil
}

// annotationRoleHash has the name of a pod's pod set in a group of pods that Kueue manages directly.
const annotationRoleHash = "kueue.x-k8s.io/role-hash"

// copyOwnerPodAnnotations gives pod the berth.sh annotations of a pod of the same pod set that owns workload.
// When Kueue manages pods directly, it copies only their spec to the template.
func copyOwnerPodAnnotations(workload *kueue.Workload, pod *corev1.Pod, namespacePods []corev1.Pod) {
	for index := range namespacePods {
		candidate := &namespacePods[index]
		isInPodSet := len(workload.Spec.PodSets) == 1 || candidate.Annotations[annotationRoleHash] == pod.Name
		if !isInPodSet || !isOwnedByPod(workload, candidate) {
			continue
		}
		for key, value := range candidate.Annotations {
			if strings.HasPrefix(key, v1alpha1.Prefix) || strings.HasPrefix(key, v1alpha1.AnnotationResizePrefix) {
				pod.Annotations[key] = value
			}
		}
		return
	}
}

// buildPod returns a pod set's template with the labels, annotations, node selector and tolerations that Kueue adds on
// admission.
func buildPod(
	workload *kueue.Workload, podSet *kueue.PodSet, assignment *kueue.PodSetAssignment, getFlavor FlavorGetter,
) (*corev1.Pod, error) {
	template := podSet.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace = workload.Namespace
	pod.Name = string(podSet.Name)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, state.LabelKueuePodSet, string(podSet.Name))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, state.AnnotationKueueWorkload, workload.Name)
	if sliceName, isElastic := workload.Annotations[state.AnnotationKueueSliceName]; isElastic {
		pod.Annotations[state.AnnotationKueueSliceName] = sliceName
	}
	for _, name := range assignment.Flavors {
		flavor := getFlavor(string(name))
		if flavor == nil {
			return nil, fmt.Errorf("ResourceFlavor %s is not known yet", name)
		}
		pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, flavor.Spec.NodeLabels)
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, flavor.Spec.Tolerations...)
	}
	for _, check := range workload.Status.AdmissionChecks {
		for _, update := range check.PodSetUpdates {
			if update.Name == podSet.Name {
				pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, update.NodeSelector)
				pod.Spec.Tolerations = append(pod.Spec.Tolerations, update.Tolerations...)
			}
		}
	}
	return pod, nil
}

// HasGPURequest reports whether any pod set requests a card.
func HasGPURequest(podSets []PodSet) bool {
	return slices.ContainsFunc(podSets, func(podSet PodSet) bool { return podSet.Request.CardRequestCount() > 0 })
}

// CountPods returns the sum of the pod sets' counts.
func CountPods(podSets []PodSet) int {
	total := 0
	for _, podSet := range podSets {
		total += podSet.Count
	}
	return total
}
