package fit_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/test/fixture"
)

func newSpecWithLimits(names ...corev1.ResourceName) corev1.PodSpec {
	limits := corev1.ResourceList{}
	for _, name := range names {
		limits[name] = resource.MustParse("1")
	}
	return corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: limits}}}}
}

func TestFindConstraints(t *testing.T) {
	containerWithPort := func(hostPort int32) []corev1.Container {
		return []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 80, HostPort: hostPort}}}}
	}
	testCases := map[string]struct {
		spec                 corev1.PodSpec
		expected             fit.Constraints
		expectedHasUnmodeled bool
	}{
		"container port and node selector": {
			spec: corev1.PodSpec{Containers: containerWithPort(0), NodeSelector: map[string]string{"zone": "a"}},
		},
		"affinity without terms": {
			spec: corev1.PodSpec{Affinity: &corev1.Affinity{PodAffinity: &corev1.PodAffinity{}}},
		},
		"host port": {
			spec:                 corev1.PodSpec{Containers: containerWithPort(8080)},
			expected:             fit.HostPorts,
			expectedHasUnmodeled: true,
		},
		"container port on the host network": {
			spec:                 corev1.PodSpec{Containers: containerWithPort(0), HostNetwork: true},
			expected:             fit.HostPorts,
			expectedHasUnmodeled: true,
		},
		"host port of a sidecar": {
			spec: corev1.PodSpec{InitContainers: []corev1.Container{{
				RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
				Ports:         []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}},
			}}},
			expected:             fit.HostPorts,
			expectedHasUnmodeled: true,
		},
		"host port of an init container that exits": {
			spec: corev1.PodSpec{InitContainers: containerWithPort(8080)},
		},
		"extended resource with a limit of 0": {
			spec: corev1.PodSpec{Containers: []corev1.Container{{
				Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("0")}},
			}}},
		},
		"standard resources and a budget": {
			spec: newSpecWithLimits("cpu", "memory", "ephemeral-storage", "berth.sh/vram"),
		},
		"extended resource": {spec: newSpecWithLimits("rdma/hca"), expected: fit.OtherResources, expectedHasUnmodeled: true},
		"huge pages":        {spec: newSpecWithLimits("hugepages-2Mi"), expected: fit.OtherResources, expectedHasUnmodeled: true},
		"ephemeral volume": {
			spec:                 corev1.PodSpec{Volumes: []corev1.Volume{{Ephemeral: &corev1.EphemeralVolumeSource{}}}},
			expected:             fit.VolumeClaims,
			expectedHasUnmodeled: true,
		},
		"claims": {
			spec: corev1.PodSpec{
				ResourceClaims: []corev1.PodResourceClaim{{Name: "nic"}},
				Volumes:        []corev1.Volume{{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}},
			},
			expected:             fit.ResourceClaims | fit.VolumeClaims,
			expectedHasUnmodeled: true,
		},
		"required affinity and spread": {
			spec: corev1.PodSpec{
				Affinity: &corev1.Affinity{
					PodAffinity: &corev1.PodAffinity{
						RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{}},
					},
					PodAntiAffinity: &corev1.PodAntiAffinity{
						RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{}},
					},
				},
				TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.DoNotSchedule}},
			},
			expected:             fit.RequiredPodAffinity | fit.RequiredPodAntiAffinity | fit.RequiredTopologySpread,
			expectedHasUnmodeled: true,
		},
		"every preference": {
			spec: corev1.PodSpec{
				Affinity: &corev1.Affinity{
					NodeAffinity: &corev1.NodeAffinity{
						PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{}},
					},
					PodAffinity: &corev1.PodAffinity{
						PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{}},
					},
					PodAntiAffinity: &corev1.PodAntiAffinity{
						PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{}},
					},
				},
				TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.ScheduleAnyway}},
			},
			expected: fit.Preferences,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: testCase.spec}
			fixture.RequireNoError(t,
				fixture.CheckValue("FindConstraints", fit.FindConstraints(pod), testCase.expected),
				fixture.CheckValue("HasUnmodeledConstraints", fit.HasUnmodeledConstraints(pod), testCase.expectedHasUnmodeled),
			)
		})
	}
}
