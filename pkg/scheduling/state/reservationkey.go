package state

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// The metadata that Kueue adds to the pods of an admitted Workload.
const (
	AnnotationKueueWorkload  = "kueue.x-k8s.io/workload"
	AnnotationKueueSliceName = "kueue.x-k8s.io/workload-slice-name"
	LabelKueuePodSet         = "kueue.x-k8s.io/podset"
)

// ReservationKey selects the pods that may consume a reservation. Exactly one field besides Namespace is set.
type ReservationKey struct {
	Namespace string
	// PodUID selects one pod.
	PodUID types.UID
	// ControllerUID selects the pods of one controller.
	ControllerUID types.UID
	// PodSetName selects the pods of a Kueue pod set. The format is "<Workload name>/<pod set name>", where an elastic
	// Job uses the name of its first Workload slice.
	PodSetName string
}

// NewPodKey returns a key that selects only pod.
func NewPodKey(pod *corev1.Pod) ReservationKey {
	return ReservationKey{Namespace: pod.Namespace, PodUID: pod.UID}
}

// NewControllerKey returns a key that selects every pod with the same controller as pod, including its replacement.
func NewControllerKey(pod *corev1.Pod) ReservationKey {
	key := ReservationKey{Namespace: pod.Namespace}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		key.ControllerUID = owner.UID
	}
	return key
}

// NewPodSetKey returns a key that selects every pod in the same Kueue pod set as pod. It falls back to Berth's own
// annotation, because Kueue annotates pods only if its TopologyAwareScheduling feature gate is enabled.
func NewPodSetKey(pod *corev1.Pod) ReservationKey {
	workloadName := cmp.Or(pod.Annotations[AnnotationKueueSliceName], pod.Annotations[AnnotationKueueWorkload])
	if workloadName == "" {
		return ReservationKey{Namespace: pod.Namespace, PodSetName: pod.Annotations[v1alpha1.AnnotationWorkload]}
	}
	return ReservationKey{Namespace: pod.Namespace, PodSetName: workloadName + "/" + pod.Labels[LabelKueuePodSet]}
}
