// Package podadmission predicts how defaulting and admission change the scheduling-related fields of a pod that is
// created from a template.
package podadmission

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/rewrite"
)

// annotationNodeSelector is the namespace annotation that the PodNodeSelector admission plugin reads.
const annotationNodeSelector = "scheduler.alpha.kubernetes.io/node-selector"

// Inputs are the objects that affect the admission of pods in one namespace. An absent object has no effect.
type Inputs struct {
	LimitRanges []corev1.LimitRange
	// RuntimeClasses is keyed by name.
	RuntimeClasses map[string]*nodev1.RuntimeClass
	// NamespaceNodeSelector is the result of GetNamespaceNodeSelector.
	NamespaceNodeSelector map[string]string
	// BoundVolumes is keyed by the name of the PersistentVolumeClaim.
	BoundVolumes map[string]*corev1.PersistentVolume
	// Rewriter is nil unless requests for the vendors' resources are rewritten in the namespace.
	Rewriter *rewrite.Rewriter
}

// RejectionError means that the API server would reject the pod.
type RejectionError struct {
	Reason string
}

// Error implements error.
func (e *RejectionError) Error() string {
	return "the API server would reject the pod: " + e.Reason
}

// Apply modifies pod as the API server's defaulting and admission would. It then restricts the pod's node affinity to
// the nodes that can access its bound volumes, as the scheduler would. Any error is a *RejectionError.
func (i Inputs) Apply(pod *corev1.Pod) error {
	spec := &pod.Spec
	for index := range i.LimitRanges {
		applyLimitRange(spec, &i.LimitRanges[index])
	}
	request.SetDefaultRequests(spec)
	i.Rewriter.Apply(pod)
	// An invalid request gets no toleration. Reporting the parse error is left to the caller.
	if podRequest, _ := request.Parse(pod); podRequest != nil {
		v1alpha1.AddDedicatedToleration(spec)
	}
	if err := mergeNodeSelector(spec, i.NamespaceNodeSelector, "namespace "+pod.Namespace); err != nil {
		return err
	}
	if class := i.RuntimeClasses[ptr.Deref(spec.RuntimeClassName, "")]; class != nil {
		if err := applyRuntimeClass(spec, class); err != nil {
			return err
		}
	}
	i.addVolumeNodeAffinities(spec)
	return nil
}

// addVolumeNodeAffinities adds the required node affinity of each of the pod's bound volumes to spec.
func (i Inputs) addVolumeNodeAffinities(spec *corev1.PodSpec) {
	for _, claimName := range ListClaimNames(spec) {
		volume := i.BoundVolumes[claimName]
		if volume != nil && volume.Spec.NodeAffinity != nil && volume.Spec.NodeAffinity.Required != nil {
			addRequiredNodeAffinity(spec, volume.Spec.NodeAffinity.Required)
		}
	}
}

// ListClaimNames returns the PersistentVolumeClaims that a pod mounts.
func ListClaimNames(spec *corev1.PodSpec) []string {
	var names []string
	for index := range spec.Volumes {
		if claim := spec.Volumes[index].PersistentVolumeClaim; claim != nil {
			names = append(names, claim.ClaimName)
		}
	}
	return names
}

// GetNamespaceNodeSelector returns the selector that the PodNodeSelector plugin adds in a namespace, or nil.
//
// The plugin is optional, and no API reports whether it is enabled. It is assumed to be enabled unless the newest of
// pods, which are the namespace's existing pods, lacks the selector.
func GetNamespaceNodeSelector(namespace *corev1.Namespace, pods []corev1.Pod) map[string]string {
	selector, err := labels.ConvertSelectorToLabelsMap(namespace.Annotations[annotationNodeSelector])
	if err != nil || len(selector) == 0 {
		return nil
	}
	if len(pods) == 0 {
		return selector
	}
	newest := slices.MaxFunc(pods, func(a, b corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	if !labels.SelectorFromSet(selector).Matches(labels.Set(newest.Spec.NodeSelector)) {
		return nil
	}
	return selector
}

// applyLimitRange sets each container's missing requests and limits to the defaults in limitRange.
func applyLimitRange(spec *corev1.PodSpec, limitRange *corev1.LimitRange) {
	for _, item := range limitRange.Spec.Limits {
		if item.Type != corev1.LimitTypeContainer {
			continue
		}
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for index := range containers {
				resources := &containers[index].Resources
				// The API server defaults a request to the container's own limit before the LimitRanger plugin runs.
				resources.Requests = MergeResources(item.DefaultRequest, resources.Limits, resources.Requests)
				resources.Limits = MergeResources(item.Default, resources.Limits)
			}
		}
	}
}

// MergeResources returns the union of lists. A later list overrides an earlier one.
func MergeResources(lists ...corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	for _, list := range lists {
		maps.Copy(merged, list)
	}
	return merged
}

// applyRuntimeClass adds the overhead, tolerations and node selector of class to spec.
func applyRuntimeClass(spec *corev1.PodSpec, class *nodev1.RuntimeClass) error {
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed.DeepCopy()
	}
	if class.Scheduling == nil {
		return nil
	}
	spec.Tolerations = append(spec.Tolerations, class.Scheduling.Tolerations...)
	return mergeNodeSelector(spec, class.Scheduling.NodeSelector, "RuntimeClass "+class.Name)
}

// mergeNodeSelector adds selector to spec.NodeSelector. It returns a *RejectionError if the two have different values
// for a key. source names the origin of selector in that error.
func mergeNodeSelector(spec *corev1.PodSpec, selector map[string]string, source string) error {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if value, exists := spec.NodeSelector[key]; exists && value != selector[key] {
			reason := fmt.Sprintf("spec.nodeSelector has %s=%s, but %s requires %s=%s",
				key, value, source, key, selector[key])
			return &RejectionError{Reason: reason}
		}
	}
	spec.NodeSelector = labels.Merge(spec.NodeSelector, selector)
	return nil
}

// addRequiredNodeAffinity restricts the pod to the nodes that match both its own required node affinity and added.
func addRequiredNodeAffinity(spec *corev1.PodSpec, added *corev1.NodeSelector) {
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	affinity := spec.Affinity.NodeAffinity
	existing := affinity.RequiredDuringSchedulingIgnoredDuringExecution
	if existing == nil {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = added.DeepCopy()
		return
	}
	// The terms of a selector are ORed, so (a OR b) AND (c OR d) has one term for each pair: ac, ad, bc and bd.
	var terms []corev1.NodeSelectorTerm
	for _, existingTerm := range existing.NodeSelectorTerms {
		for _, addedTerm := range added.NodeSelectorTerms {
			terms = append(terms, corev1.NodeSelectorTerm{
				MatchExpressions: slices.Concat(existingTerm.MatchExpressions, addedTerm.MatchExpressions),
				MatchFields:      slices.Concat(existingTerm.MatchFields, addedTerm.MatchFields),
			})
		}
	}
	existing.NodeSelectorTerms = terms
}
