// Package v1alpha1 defines the arguments of the Berth scheduler plugin, as they are written under pluginConfig in a
// KubeSchedulerConfiguration.
//
// +kubebuilder:object:generate=true
package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion returns the group and version of BerthArgs.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "config.berth.sh", Version: "v1alpha1"}
}

// AddToScheme registers BerthArgs and its defaulting function.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &BerthArgs{})
	scheme.AddTypeDefaultingFunc(&BerthArgs{}, func(object any) {
		SetDefaults(object.(*BerthArgs))
	})
	return nil
}
