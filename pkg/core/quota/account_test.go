package quota_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/pkg/core/quota"
)

func TestAccountDerivesQoSClassOfPodWithoutStatus(t *testing.T) {
	vram := corev1.ResourceList{"berth.sh/vram": resource.MustParse("4Gi")}
	cpu := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	testCases := map[string]struct {
		spec          corev1.PodSpec
		expectedScope corev1.ResourceQuotaScope
	}{
		"only a budget": {
			spec:          corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: vram}}}},
			expectedScope: corev1.ResourceQuotaScopeBestEffort,
		},
		"CPU request of an init container": {
			spec:          corev1.PodSpec{InitContainers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu}}}},
			expectedScope: corev1.ResourceQuotaScopeNotBestEffort,
		},
		"pod-level CPU limit": {
			spec:          corev1.PodSpec{Resources: &corev1.ResourceRequirements{Limits: cpu}},
			expectedScope: corev1.ResourceQuotaScopeNotBestEffort,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			for _, scope := range []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort} {
				spec := newQuotaSpec(corev1.ResourcePods, "0")
				spec.Scopes = []corev1.ResourceQuotaScope{scope}
				err := quota.NewAccount([]corev1.ResourceQuota{{Spec: spec}}, nil).Check(&corev1.Pod{Spec: testCase.spec})
				if isRejected := err != nil; isRejected != (scope == testCase.expectedScope) {
					t.Errorf("Check() returned %v for a quota of 0 pods with scope %s, but the pod is %s", err, scope, testCase.expectedScope)
				}
			}
		})
	}
}
