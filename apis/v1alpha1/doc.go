// Package v1alpha1 is Berth's public API: the custom resources, and the resource names, annotations and labels that
// pods use to request cards.
//
// +kubebuilder:object:generate=true
// +groupName=berth.sh
// +groupGoName=Berth
package v1alpha1
