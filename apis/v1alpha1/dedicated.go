package v1alpha1

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// TaintDedicated is the key of the NoSchedule taint that dedicates a node to pods that request a card.
const TaintDedicated = Prefix + "dedicated"

// AddDedicatedToleration adds the toleration of TaintDedicated that admission gives every pod that
// requests a card. Call it on a pod template before evaluating its tolerations. It does not write
// to the backing array of spec.Tolerations, so spec may be a shallow copy.
func AddDedicatedToleration(spec *corev1.PodSpec) {
	toleration := corev1.Toleration{Key: TaintDedicated, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	if slices.Contains(spec.Tolerations, toleration) {
		return
	}
	spec.Tolerations = append(slices.Clip(spec.Tolerations), toleration)
}
