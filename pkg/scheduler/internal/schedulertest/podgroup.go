package schedulertest

import (
	"testing"

	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	featuregatetesting "k8s.io/component-base/featuregate/testing"
	"k8s.io/kubernetes/pkg/features"
)

// EnablePodGroups turns the feature gate of PodGroups on until the test ends. Call it before New.
func EnablePodGroups(t testing.TB) {
	t.Helper()
	featuregatetesting.SetFeatureGateDuringTest(t, utilfeature.DefaultFeatureGate, features.GenericWorkload, true)
}

// NewGang returns a PodGroup in the default namespace whose pods start only if minCount of them fit.
func NewGang(name string, minCount, priority int32) *schedulingv1beta1.PodGroup {
	return &schedulingv1beta1.PodGroup{
		Namespace: metav1.NamespaceDefault,
		Name:      name,
		Spec: schedulingv1beta1.PodGroupSpec{
			Priority: &priority,
			SchedulingPolicy: schedulingv1beta1.PodGroupSchedulingPolicy{
				Gang: &schedulingv1beta1.GangSchedulingPolicy{MinCount: minCount},
			},
		},
	}
}
