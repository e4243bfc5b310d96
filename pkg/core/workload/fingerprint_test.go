package workload_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/test/fixture"
)

func TestComputeFingerprint(t *testing.T) {
	addConfigMap := func(pod *corev1.Pod) {
		source := &corev1.ConfigMapVolumeSource{Name: "model-config"}
		pod.Spec.Volumes = []corev1.Volume{{Name: "config", ConfigMap: source}}
	}
	testCases := map[string]struct {
		modify          fixture.PodOption
		expectedChanged bool
	}{
		"name and limits": {
			modify: func(pod *corev1.Pod) { *pod = *fixture.NewPod("other", "vram=2Gi cpu=1") },
		},
		"annotation":            {modify: fixture.WithAnnotation("a", "b")},
		"another app container": {modify: fixture.WithContainer("logger", "")},
		"sidecar":               {modify: fixture.WithSidecar("proxy", "")},
		"unmounted ConfigMap":   {modify: addConfigMap},
		"init container":        {modify: fixture.WithInitContainer("fetch", ""), expectedChanged: true},
		"arguments": {
			modify:          func(pod *corev1.Pod) { pod.Spec.Containers[0].Args = []string{"--model=b"} },
			expectedChanged: true,
		},
		"environment": {
			modify:          func(pod *corev1.Pod) { pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "BATCH"}} },
			expectedChanged: true,
		},
		"mounted ConfigMap": {
			modify: func(pod *corev1.Pod) {
				addConfigMap(pod)
				pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "config"}}
			},
			expectedChanged: true,
		},
	}
	original := workload.ComputeFingerprint(fixture.NewPod("p", "vram=1Gi"), "main")
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			modified := workload.ComputeFingerprint(fixture.NewPod("p", "vram=1Gi", testCase.modify), "main")
			if actual := modified != original; actual != testCase.expectedChanged {
				t.Errorf("the fingerprint changed: %t, expected %t", actual, testCase.expectedChanged)
			}
		})
	}
}
