package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// IndexByNodeName is the index function of v1alpha1.FieldNodeName. It returns the node of a GPUCard or of a bound pod.
func IndexByNodeName(object client.Object) []string {
	switch typed := object.(type) {
	case *v1alpha1.GPUCard:
		return []string{typed.Spec.NodeName}
	case *corev1.Pod:
		if typed.Spec.NodeName != "" {
			return []string{typed.Spec.NodeName}
		}
	}
	return nil
}

// MatchNodeName selects the GPUCards or pods of nodeName through the v1alpha1.FieldNodeName index.
func MatchNodeName(nodeName string) client.ListOption {
	return client.MatchingFields{v1alpha1.FieldNodeName: nodeName}
}

// NewNodeOwnerReferences returns the owner references that make the garbage collector delete an object with node.
func NewNodeOwnerReferences(node *corev1.Node) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
}
