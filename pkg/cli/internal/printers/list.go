package printers

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is a Kubernetes API object.
type Object interface {
	metav1.Object
	runtime.Object
}

// List is the structure that `kubectl get -o json` prints for several objects.
type List[Item any] struct {
	metav1.TypeMeta `json:",inline"`
	Items           []Item `json:"items"`
}

// NewList returns a v1 List.
func NewList[Item any](items []Item) List[Item] {
	return List[Item]{TypeMeta: NewListMeta(), Items: append([]Item{}, items...)}
}

// NewListMeta returns the apiVersion and kind of a list of API objects.
func NewListMeta() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: "v1", Kind: "List"}
}

// PrepareObject modifies object so that it prints as in kubectl: typed clients leave apiVersion and kind empty, and
// kubectl omits managedFields.
func PrepareObject(object Object, kind schema.GroupVersionKind) {
	object.GetObjectKind().SetGroupVersionKind(kind)
	object.SetManagedFields(nil)
}
