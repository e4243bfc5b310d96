package workingsets

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workload"
)

// +kubebuilder:rbac:groups=apps,resources=replicasets;deployments;statefulsets;daemonsets,verbs=get
// +kubebuilder:rbac:groups=batch,resources=jobs;cronjobs,verbs=get

// maxOwnerDepth bounds the search for the top-level owner, since owner references can form a cycle.
const maxOwnerDepth = 8

// resolveWorkload follows the controller references of pod, and returns its top-level owner, or pod itself if it has no
// controller. An owner whose kind the controller may not read counts as top-level.
func (r *Reconciler) resolveWorkload(ctx context.Context, pod *corev1.Pod) (v1alpha1.WorkloadReference, error) {
	reference := v1alpha1.WorkloadReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name}
	owner := workload.GetController(pod)
	for depth := 0; owner != nil && depth < maxOwnerDepth; depth++ {
		reference = v1alpha1.WorkloadReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name}
		if !isReadableKind(owner) {
			break
		}
		object := &metav1.PartialObjectMetadata{APIVersion: owner.APIVersion, Kind: owner.Kind}
		if err := r.apiReader.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, object); err != nil {
			return v1alpha1.WorkloadReference{}, fmt.Errorf("getting %s %s/%s: %w", owner.Kind, pod.Namespace, owner.Name, err)
		}
		owner = metav1.GetControllerOfNoCopy(object)
	}
	return reference, nil
}

// isReadableKind reports whether the RBAC markers above cover the kind of owner.
func isReadableKind(owner *metav1.OwnerReference) bool {
	switch owner.APIVersion {
	case "apps/v1":
		return slices.Contains([]string{"ReplicaSet", "Deployment", "StatefulSet", "DaemonSet"}, owner.Kind)
	case "batch/v1":
		return slices.Contains([]string{"Job", "CronJob"}, owner.Kind)
	default:
		return false
	}
}

// removeWorkloadOwner removes an owner reference from workingSet to its workload. A stored WorkingSet may have one, and
// the deletion of the workload would then delete the history.
func removeWorkloadOwner(workingSet *v1alpha1.WorkingSet) {
	workingSet.OwnerReferences = slices.DeleteFunc(workingSet.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == workingSet.Spec.Workload.Kind && owner.Name == workingSet.Spec.Workload.Name
	})
}
