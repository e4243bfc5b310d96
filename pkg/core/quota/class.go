package quota

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/affinity"
)

// Class has the properties of a pod that quota scopes select on. Pods of one namespace that have equal classes count
// in the same quotas.
type Class struct {
	PriorityClassName         string
	HasActiveDeadline         bool
	IsBestEffort              bool
	HasCrossNamespaceAffinity bool
	// PodSet is the Kueue pod set that the pod's annotations name. Any user can write those annotations, so
	// ComputeLimit checks the pod set against an Admission.
	PodSet PodSetKey
}

// PodSetKey identifies the pods of one pod set of a Kueue Workload.
type PodSetKey struct {
	// Name is "<Workload name>/<pod set name>".
	Name string
	// Limits lists the berth.sh limits of the pods' containers, so that a pod with other limits than Kueue admitted
	// has a different key.
	Limits string
}

// NewPodSetKey returns the key of the pod set with this name, or the zero value for an empty name.
func NewPodSetKey(name string, spec *corev1.PodSpec) PodSetKey {
	if name == "" {
		return PodSetKey{}
	}
	var limits []string
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, resourceName := range slices.Sorted(maps.Keys(container.Resources.Limits)) {
			if strings.HasPrefix(string(resourceName), v1alpha1.Prefix) {
				quantity := container.Resources.Limits[resourceName]
				limits = append(limits, container.Name, string(resourceName), quantity.String())
			}
		}
	}
	return PodSetKey{Name: name, Limits: strings.Join(limits, " ")}
}

// NewClass returns the class of pod. podSetName is the Kueue pod set that the pod's annotations name, or empty.
func NewClass(pod *corev1.Pod, podSetName string) Class {
	return Class{
		PriorityClassName:         pod.Spec.PriorityClassName,
		HasActiveDeadline:         pod.Spec.ActiveDeadlineSeconds != nil,
		IsBestEffort:              isBestEffort(pod),
		HasCrossNamespaceAffinity: slices.ContainsFunc(affinity.ListTerms(pod.Spec.Affinity), isCrossNamespace),
		PodSet:                    NewPodSetKey(podSetName, &pod.Spec),
	}
}

// isBestEffort reports whether pod has the QoS class BestEffort. A pod that is built from a template has no status, so
// its class is derived from its spec, as the API server would.
func isBestEffort(pod *corev1.Pod) bool {
	if pod.Status.QOSClass != "" {
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	}
	if pod.Spec.Resources != nil && hasCPUOrMemory(pod.Spec.Resources) {
		return false
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for index := range containers {
			if hasCPUOrMemory(&containers[index].Resources) {
				return false
			}
		}
	}
	return true
}

func hasCPUOrMemory(resources *corev1.ResourceRequirements) bool {
	for _, amounts := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		if amounts.Cpu().Sign() > 0 || amounts.Memory().Sign() > 0 {
			return true
		}
	}
	return false
}

func isCrossNamespace(term corev1.PodAffinityTerm) bool {
	return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
}

// isInPodSet reports whether the class's pods name a Kueue pod set.
func (c Class) isInPodSet() bool {
	return c.PodSet.Name != ""
}

// matchesQuota reports whether the class is within every scope of a quota.
func (c Class) matchesQuota(spec *corev1.ResourceQuotaSpec) bool {
	for _, scope := range spec.Scopes {
		requirement := corev1.ScopedResourceSelectorRequirement{
			ScopeName: scope,
			Operator:  corev1.ScopeSelectorOpExists,
		}
		if !c.matchesScope(requirement) {
			return false
		}
	}
	if spec.ScopeSelector == nil {
		return true
	}
	for _, requirement := range spec.ScopeSelector.MatchExpressions {
		if !c.matchesScope(requirement) {
			return false
		}
	}
	return true
}

// matchesScope reports whether the class is within one scope. A scope that does not apply to pods matches no class.
func (c Class) matchesScope(requirement corev1.ScopedResourceSelectorRequirement) bool {
	switch requirement.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return c.HasActiveDeadline
	case corev1.ResourceQuotaScopeNotTerminating:
		return !c.HasActiveDeadline
	case corev1.ResourceQuotaScopeBestEffort:
		return c.IsBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !c.IsBestEffort
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return c.HasCrossNamespaceAffinity
	case corev1.ResourceQuotaScopePriorityClass:
		return c.matchesPriorityClass(requirement)
	default:
		return false
	}
}

func (c Class) matchesPriorityClass(requirement corev1.ScopedResourceSelectorRequirement) bool {
	hasPriorityClass := c.PriorityClassName != ""
	isListed := hasPriorityClass && slices.Contains(requirement.Values, c.PriorityClassName)
	switch requirement.Operator {
	case corev1.ScopeSelectorOpIn:
		return isListed
	case corev1.ScopeSelectorOpNotIn:
		return !isListed
	case corev1.ScopeSelectorOpDoesNotExist:
		return !hasPriorityClass
	default: // ScopeSelectorOpExists
		return hasPriorityClass
	}
}
