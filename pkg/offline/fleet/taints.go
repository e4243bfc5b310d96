package fleet

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// validateTaint applies the API server's rules to taint, which follows earlierTaints in a node's list.
func validateTaint(taint corev1.Taint, earlierTaints []corev1.Taint) error {
	if messages := validation.IsQualifiedName(taint.Key); len(messages) > 0 {
		return fmt.Errorf("key %q is invalid: %s", taint.Key, messages[0])
	}
	if messages := validation.IsValidLabelValue(taint.Value); len(messages) > 0 {
		return fmt.Errorf("value %q is invalid: %s", taint.Value, messages[0])
	}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	if !slices.Contains(effects, taint.Effect) {
		return fmt.Errorf("effect %q must be NoSchedule, PreferNoSchedule or NoExecute", taint.Effect)
	}
	if slices.ContainsFunc(earlierTaints, func(earlier corev1.Taint) bool { return earlier.MatchTaint(&taint) }) {
		return fmt.Errorf("key %q is used twice with the effect %s", taint.Key, taint.Effect)
	}
	return nil
}
