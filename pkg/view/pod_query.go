package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/core/workload"
)

// PodQuery selects pods. With no names and no selector, it selects the pods that wait for a GPU.
type PodQuery struct {
	// Namespace is empty for all namespaces.
	Namespace string
	// Names are pods as NAME, or pods and workloads as KIND/NAME.
	Names []string
	// Selector applies to the pods' labels. If it is nil, all labels match.
	Selector labels.Selector
}

// HasSelector reports whether the query filters by labels.
func (q PodQuery) HasSelector() bool {
	return q.Selector != nil && !q.Selector.Empty()
}

// selectPods returns the selected pods by namespace and name, and those of the query's names that have no pod.
func (r *Reader) selectPods(ctx context.Context, query PodQuery) (pods []corev1.Pod, unmatchedNames []string, err error) {
	client := r.clients.Kubernetes.CoreV1().Pods(query.Namespace)
	pods, err = r.listWatchable[corev1.Pod](ctx, "pods", query.Namespace, client, query.buildFieldSelector())
	if err != nil {
		return nil, nil, err
	}
	for _, name := range query.Names {
		if strings.HasPrefix(name, "/") || strings.HasSuffix(name, "/") || name == "" {
			return nil, nil, fmt.Errorf("%q is neither NAME nor KIND/NAME", name)
		}
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return matchesPodName(&pod, name) }) {
			unmatchedNames = append(unmatchedNames, name)
		}
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !query.matchesPod(&pod) })
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods, unmatchedNames, nil
}

// buildFieldSelector returns a selector with which the API server omits pods that the query cannot select.
func (q PodQuery) buildFieldSelector() fields.Selector {
	switch {
	case len(q.Names) == 0 && !q.HasSelector():
		return fields.OneTermEqualSelector(v1alpha1.FieldNodeName, "")
	case len(q.Names) == 1 && len(validation.IsDNS1123Subdomain(q.Names[0])) == 0:
		return fields.OneTermEqualSelector(metav1.ObjectNameField, q.Names[0])
	default:
		return fields.Everything()
	}
}

func (q PodQuery) matchesPod(pod *corev1.Pod) bool {
	switch {
	case q.HasSelector() && !q.Selector.Matches(labels.Set(pod.Labels)):
		return false
	case len(q.Names) > 0:
		return slices.ContainsFunc(q.Names, func(name string) bool { return matchesPodName(pod, name) })
	case q.HasSelector():
		return true
	default:
		return isWaitingForGPU(pod)
	}
}

// isWaitingForGPU reports whether pod is unbound and Pending, and requests a resource of Berth or of a device plugin.
func isWaitingForGPU(pod *corev1.Pod) bool {
	requestsVendorGPU := pod.Status.Phase == corev1.PodPending && len(rewrite.ListDeviceResources(pod)) > 0
	return pod.Spec.NodeName == "" && (isWaitingForCard(pod) || requestsVendorGPU)
}

// matchesPodName reports whether name is the pod's name, or the KIND/NAME of the pod or of a workload that it belongs to.
func matchesPodName(pod *corev1.Pod, name string) bool {
	kind, objectName, hasKind := parseObjectName(name)
	if !hasKind {
		return name == pod.Name
	}
	return slices.ContainsFunc(listWorkloadReferences(pod), func(reference v1alpha1.WorkloadReference) bool {
		return matchesReference(reference, kind+"/"+objectName)
	})
}

// parseObjectName splits KIND/NAME or KIND.GROUP/NAME, and removes the group.
func parseObjectName(name string) (kind, objectName string, hasKind bool) {
	qualifiedKind, objectName, hasKind := strings.Cut(name, "/")
	kind, _, _ = strings.Cut(strings.ToLower(qualifiedKind), ".")
	return kind, objectName, hasKind
}

// listWorkloadReferences returns the pod, its owners, and the workloads that own those. It needs no API request, so that
// it works for every kind, and with the permission to list pods alone.
func listWorkloadReferences(pod *corev1.Pod) []v1alpha1.WorkloadReference {
	identity := workload.ResolveIdentity(pod)
	references := []v1alpha1.WorkloadReference{{Kind: "Pod", Name: pod.Name}, {Kind: identity.Kind, Name: identity.Name}}
	for _, owner := range pod.OwnerReferences {
		references = append(references, v1alpha1.WorkloadReference{Kind: owner.Kind, Name: owner.Name})
	}
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		references = append(references, v1alpha1.WorkloadReference{Kind: "PodGroup", Name: *group.PodGroupName})
	}
	// These kinds own their pods through other workloads, and label the pods with their own name.
	labelByKind := map[string]string{
		"JobSet":           "jobset.sigs.k8s.io/jobset-name",
		"LeaderWorkerSet":  "leaderworkerset.sigs.k8s.io/name",
		"InferenceService": "serving.kserve.io/inferenceservice",
	}
	for kind, label := range labelByKind {
		if name := pod.Labels[label]; name != "" {
			references = append(references, v1alpha1.WorkloadReference{Kind: kind, Name: name})
		}
	}
	return references
}
