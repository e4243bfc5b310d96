package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the API group, and the prefix of every Berth resource name, label and annotation.
const Group = "berth.sh"

// SchemeGroupVersion is the group and version of this package's kinds.
//
//nolint:gochecknoglobals // The generated client requires a variable of this name.
var SchemeGroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

// Resource qualifies the name of a resource, such as gpucards, with Group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&GPUCard{}, &GPUCardList{},
		&GPUNodePool{}, &GPUNodePoolList{},
		&GPUPolicy{}, &GPUPolicyList{},
		&GPURepack{}, &GPURepackList{},
		&GPUWorker{}, &GPUWorkerList{},
		&GPUUsageRecord{}, &GPUUsageRecordList{},
		&NamespaceUsage{}, &NamespaceUsageList{},
		&WorkingSet{}, &WorkingSetList{},
	)
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
