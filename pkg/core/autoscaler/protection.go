package autoscaler

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// The node annotations that, with the value "true", keep an autoscaler from removing a node.
const (
	AnnotationScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	AnnotationDoNotDisrupt      = "karpenter.sh/do-not-disrupt"
)

const protectedValue = "true"

func listProtectionKeys() []string {
	return []string{AnnotationScaleDownDisabled, AnnotationDoNotDisrupt}
}

// listOwnedKeys returns the protection annotations that Berth has added, and that still have Berth's value.
func listOwnedKeys(annotations map[string]string) []string {
	recordedKeys := strings.Split(annotations[v1alpha1.AnnotationProtection], ",")
	return slices.DeleteFunc(listProtectionKeys(), func(key string) bool {
		return !slices.Contains(recordedKeys, key) || annotations[key] != protectedValue
	})
}

// AddProtection returns a copy of a node's annotations with each protection annotation that it lacks. An existing
// annotation keeps its value.
func AddProtection(annotations map[string]string) map[string]string {
	updated := map[string]string{}
	maps.Copy(updated, RemoveProtection(annotations))
	var addedKeys []string
	for _, key := range listProtectionKeys() {
		if _, exists := updated[key]; !exists {
			updated[key] = protectedValue
			addedKeys = append(addedKeys, key)
		}
	}
	if len(addedKeys) > 0 {
		updated[v1alpha1.AnnotationProtection] = strings.Join(addedKeys, ",")
	}
	return updated
}

// RemoveProtection returns a copy of a node's annotations without those that AddProtection has added.
func RemoveProtection(annotations map[string]string) map[string]string {
	updated := maps.Clone(annotations)
	for _, key := range listOwnedKeys(annotations) {
		delete(updated, key)
	}
	delete(updated, v1alpha1.AnnotationProtection)
	return updated
}

// FindForeignProtection returns the key of an annotation that protects node and that Berth did not add, or "".
func FindForeignProtection(node *corev1.Node) string {
	for _, key := range listProtectionKeys() {
		if node.Annotations[key] == protectedValue && !slices.Contains(listOwnedKeys(node.Annotations), key) {
			return key
		}
	}
	return ""
}

// AdvertisesBerthResource reports whether node has an allocatable berth.sh resource. An autoscaler then believes that a
// tenant fits wherever the sum over the cards is free.
func AdvertisesBerthResource(node *corev1.Node) bool {
	for name, quantity := range node.Status.Allocatable {
		if strings.HasPrefix(string(name), v1alpha1.Prefix) && !quantity.IsZero() {
			return true
		}
	}
	return false
}
