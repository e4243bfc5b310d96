// Package rewrite predicts what the admission policy berth-rewrite-requests does to a pod that requests a vendor's GPU
// resources. The API server runs the policy itself. The prediction serves the code that sees only a pod's template:
// the Kueue check and the offline planner. Package rewritecases has the cases that both must pass.
package rewrite

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// PolicyName is the name of the MutatingAdmissionPolicy and of its binding.
const PolicyName = "berth-rewrite-requests"

// The annotations of the binding that repeat the chart's values, which are otherwise only inside CEL expressions.
const (
	annotationSlotMin   = v1alpha1.Prefix + "slot-vram-min"
	annotationSlotLimit = v1alpha1.Prefix + "slot-vram"
)

// Policy is the configuration of the admission policy.
type Policy struct {
	NamespaceSelector labels.Selector
	// SlotMin and SlotLimit are the budget of a shared slot that has no size.
	SlotMin   size.Bytes
	SlotLimit size.Bytes
}

// NewDefaultPolicy returns the policy that the chart installs with its default values.
func NewDefaultPolicy() *Policy {
	return &Policy{
		NamespaceSelector: labels.SelectorFromSet(labels.Set{v1alpha1.LabelRewriteRequests: "true"}),
		SlotMin:           256 * size.Mi,
		SlotLimit:         4 * size.Gi,
	}
}

// ParsePolicy returns the configuration of the installed policy from its binding.
func ParsePolicy(binding *admissionv1.MutatingAdmissionPolicyBinding) (*Policy, error) {
	policy := &Policy{
		NamespaceSelector: labels.Everything(),
		SlotMin:           parseSize(binding.Annotations[annotationSlotMin]),
		SlotLimit:         parseSize(binding.Annotations[annotationSlotLimit]),
	}
	if policy.SlotMin == 0 || policy.SlotLimit == 0 {
		return nil, fmt.Errorf("binding %s needs sizes in the annotations %s and %s", binding.Name, annotationSlotMin, annotationSlotLimit)
	}
	if match := binding.Spec.MatchResources; match != nil && match.NamespaceSelector != nil {
		selector, err := metav1.LabelSelectorAsSelector(match.NamespaceSelector)
		if err != nil {
			return nil, fmt.Errorf("parsing the namespace selector of binding %s: %w", binding.Name, err)
		}
		policy.NamespaceSelector = selector
	}
	return policy, nil
}

// ForNamespace returns the rewriter of a namespace's pods. The result is nil if p is nil, which stands for a cluster
// without the policy, or if the policy does not apply to the namespace.
func (p *Policy) ForNamespace(namespace *corev1.Namespace) *Rewriter {
	if p == nil {
		return nil
	}
	// A namespace from a manifest lacks the label that the API server adds.
	namespaceLabels := labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name})
	if !p.NamespaceSelector.Matches(namespaceLabels) {
		return nil
	}
	return &Rewriter{policy: p, namespaceDefaultVRAM: namespace.Annotations[v1alpha1.AnnotationDefaultVRAM]}
}

// ForNamespaceIn is ForNamespace for the one of namespaces with the given name. An unknown namespace has no labels.
func (p *Policy) ForNamespaceIn(namespaces []corev1.Namespace, name string) *Rewriter {
	index := slices.IndexFunc(namespaces, func(namespace corev1.Namespace) bool { return namespace.Name == name })
	if index < 0 {
		return p.ForNamespace(&corev1.Namespace{Name: name})
	}
	return p.ForNamespace(&namespaces[index])
}

// parseSize returns 0 unless text is a size of at least 1Mi.
func parseSize(text string) size.Bytes {
	if amount, _ := size.ParseAnnotation(text); amount >= size.Mi {
		return amount
	}
	return 0
}
