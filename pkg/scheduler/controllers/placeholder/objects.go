package placeholder

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/v2"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/placeholderpod"
)

const (
	// Label marks placeholder pods and the Jobs that own them. On a pod, its value identifies the node.
	Label = v1alpha1.Prefix + "placeholder"
	// PriorityClassName is the chart's class for a reservation that no workload may preempt.
	PriorityClassName = "berth-reservation"

	// annotationKey contains the hash of a placeholder's Reservation.
	annotationKey = "placeholder." + v1alpha1.Prefix + "key"
	// annotationNode contains the full name of the node, which may exceed the length limit of a label value.
	annotationNode = "placeholder." + v1alpha1.Prefix + "node"
	// annotationReservedFor contains the Reservation's Description.
	annotationReservedFor = "placeholder." + v1alpha1.Prefix + "reserved-for"
)

// Reservation is the capacity that one placeholder pod represents. Its field names are part of the hash in annotationKey.
type Reservation struct {
	// Description names the object that the capacity is reserved for.
	Description string
	// PriorityClassName sets the placeholder's priority. Only pods of higher priority can take the capacity.
	PriorityClassName string
	Requests          corev1.ResourceList
	HostPorts         []corev1.ContainerPort
}

// computeKey returns the value of annotationKey, by which an existing placeholder is matched to r.
func (r Reservation) computeKey() (string, error) {
	encoded, err := json.Marshal(r, json.Deterministic(true))
	if err != nil {
		return "", fmt.Errorf("encoding the reservation for %s: %w", r.Description, err)
	}
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8]), nil
}

// newPodSpec returns a spec that no scheduler binds.
func newPodSpec() corev1.PodSpec {
	spec := placeholderpod.NewSpec()
	spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: Label}}
	return spec
}

func newPod(nodeName, key string, reservation Reservation, owner metav1.OwnerReference) *corev1.Pod {
	spec := newPodSpec()
	spec.PriorityClassName = reservation.PriorityClassName
	spec.Containers[0].Resources = corev1.ResourceRequirements{
		Requests: reservation.Requests,
		Limits:   reservation.Requests,
	}
	spec.Containers[0].Ports = reservation.HostPorts
	return &corev1.Pod{
		GenerateName: "berth-placeholder-",
		Labels:       map[string]string{Label: objectname.NodeLabelValue(nodeName)},
		Annotations: map[string]string{
			annotationKey:         key,
			annotationReservedFor: reservation.Description,
			annotationNode:        nodeName,
		},
		OwnerReferences: []metav1.OwnerReference{owner},
		Spec:            spec,
	}
}

// newOwnerJob returns a Job that completes at once, with no pod. Kubernetes deletes the Job after ttl, and then garbage
// collects its placeholders.
func newOwnerJob(ttl time.Duration) *batchv1.Job {
	return &batchv1.Job{
		GenerateName: "berth-placeholder-expiry-",
		Labels:       map[string]string{Label: ""},
		Spec: batchv1.JobSpec{
			Completions:             new(int32(0)),
			Parallelism:             new(int32(0)),
			TTLSecondsAfterFinished: new(int32(ttl.Seconds())),
			Template:                corev1.PodTemplateSpec{Spec: newPodSpec()},
		},
	}
}

func isOwnedBy(pod *corev1.Pod, owner types.UID) bool {
	return len(pod.OwnerReferences) > 0 && pod.OwnerReferences[0].UID == owner
}
