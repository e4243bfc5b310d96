package hooks

import (
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	upstreamdefaults "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
)

// OverrideConfigDefaults makes setDefaults run before kube-scheduler's own defaulting, for every configuration that
// this process loads.
//
// Reason: kube-scheduler has no option for other defaults, and after its defaulting an omitted field cannot be
// distinguished from one that the administrator has set.
//
// Assumption: kube-scheduler defaults both a --config file and the absence of one through scheme.Scheme.
func OverrideConfigDefaults(setDefaults func(*configv1.KubeSchedulerConfiguration)) {
	scheme.Scheme.AddTypeDefaultingFunc(&configv1.KubeSchedulerConfiguration{}, func(object any) {
		config := object.(*configv1.KubeSchedulerConfiguration)
		setDefaults(config)
		upstreamdefaults.SetObjectDefaults_KubeSchedulerConfiguration(config)
	})
}
