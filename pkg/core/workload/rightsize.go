package workload

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// HasRightSizeLabel reports whether namespace turns right-sizing on for its pods.
func HasRightSizeLabel(namespace *corev1.Namespace) bool {
	return namespace.Labels[v1alpha1.LabelRightSize] == v1alpha1.RightSizeAuto
}

// IsRightSized reports whether the budgets of pod follow its usage. The pod's annotation overrides the label of its
// namespace. A pod without a controller keeps its limits, because nothing would replace it if it outgrew a smaller
// budget on a full card.
func IsRightSized(pod *corev1.Pod, hasNamespaceLabel bool) bool {
	if GetController(pod) == nil {
		return false
	}
	mode, isSet := pod.Annotations[v1alpha1.AnnotationRightSize]
	if isSet {
		return mode == v1alpha1.RightSizeAuto
	}
	return hasNamespaceLabel
}
