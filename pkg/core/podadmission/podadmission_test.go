package podadmission_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func newMemoryList(quantity string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(quantity)}
}

func TestApplyDefaultsMemoryRequest(t *testing.T) {
	withLimitRange := podadmission.Inputs{LimitRanges: []corev1.LimitRange{{
		Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
			{Type: corev1.LimitTypeContainer, Default: newMemoryList("3Gi"), DefaultRequest: newMemoryList("2Gi")},
		}},
	}}}
	withOverhead := podadmission.Inputs{RuntimeClasses: map[string]*nodev1.RuntimeClass{
		"kata": {Overhead: &nodev1.Overhead{PodFixed: newMemoryList("1Gi")}},
	}}

	testCases := map[string]struct {
		limits      string
		hasPodLimit bool
		inputs      podadmission.Inputs
		expected    size.Bytes
	}{
		"container limit":                   {limits: "memory=4Gi", expected: 4 * size.Gi},
		"LimitRange":                        {inputs: withLimitRange, expected: 2 * size.Gi},
		"container limit before LimitRange": {limits: "memory=4Gi", inputs: withLimitRange, expected: 4 * size.Gi},
		"pod limit":                         {hasPodLimit: true, expected: 5 * size.Gi},
		"container limit before pod limit":  {limits: "memory=4Gi", hasPodLimit: true, expected: 4 * size.Gi},
		"overhead":                          {limits: "memory=4Gi", inputs: withOverhead, expected: 5 * size.Gi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("template", "vram=1Gi "+testCase.limits)
			pod.Spec.Containers[0].Resources.Requests = nil
			pod.Spec.RuntimeClassName = new("kata")
			if testCase.hasPodLimit {
				pod.Spec.Resources = &corev1.ResourceRequirements{Limits: newMemoryList("5Gi")}
			}
			fixture.RequireNoError(t, testCase.inputs.Apply(pod))
			fixture.RequireNoError(t, fixture.CheckEqual(request.ComputePodResources(pod).Memory, testCase.expected))
		})
	}
}

func TestApplyAddsDedicatedToleration(t *testing.T) {
	testCases := map[string]struct {
		limits       string
		expectedKeys []string
	}{
		"pod with a card request":    {limits: "vram=1Gi", expectedKeys: []string{v1alpha1.TaintDedicated}},
		"pod without a card request": {limits: "cpu=1"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("template", testCase.limits)
			fixture.RequireNoError(t, podadmission.Inputs{}.Apply(pod))
			var actualKeys []string
			for _, toleration := range pod.Spec.Tolerations {
				actualKeys = append(actualKeys, toleration.Key)
			}
			if diff := cmp.Diff(testCase.expectedKeys, actualKeys); diff != "" {
				t.Errorf("unexpected tolerations (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestApplyRejectsConflictingNodeSelector(t *testing.T) {
	pod := fixture.NewPod("template", "vram=1Gi")
	pod.Spec.NodeSelector = map[string]string{"pool": "a"}
	err := podadmission.Inputs{NamespaceNodeSelector: map[string]string{"pool": "b"}}.Apply(pod)
	if _, isRejection := errors.AsType[*podadmission.RejectionError](err); !isRejection {
		t.Fatalf("Apply returned %v, expected a RejectionError", err)
	}
	fixture.RequireNoError(t, fixture.CheckErrorContains(err, "pool=a", "namespace default requires pool=b"))
}

// newZonalVolume returns a volume that is accessible from any of zones.
func newZonalVolume(zones ...string) *corev1.PersistentVolume {
	required := &corev1.NodeSelector{}
	for _, zone := range zones {
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, corev1.NodeSelectorTerm{
			MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
			},
		})
	}
	return &corev1.PersistentVolume{
		Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: required}},
	}
}

func TestApplyIntersectsVolumeAffinities(t *testing.T) {
	pod := fixture.NewPod("template", "vram=1Gi", fixture.WithVolumeClaim("first"), fixture.WithVolumeClaim("second"))
	inputs := podadmission.Inputs{BoundVolumes: map[string]*corev1.PersistentVolume{
		"first":  newZonalVolume("a", "b"),
		"second": newZonalVolume("b", "c"),
	}}
	fixture.RequireNoError(t, inputs.Apply(pod))

	for zone, expected := range map[string]bool{"a": false, "b": true, "c": false} {
		t.Run("zone "+zone, func(t *testing.T) {
			node := &corev1.Node{Labels: map[string]string{"zone": zone}}
			actual, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
			fixture.RequireNoError(t, err, fixture.CheckEqual(actual, expected))
		})
	}
}

func TestGetNamespaceNodeSelector(t *testing.T) {
	namespace := &corev1.Namespace{
		Annotations: map[string]string{"scheduler.alpha.kubernetes.io/node-selector": "pool=a"},
	}
	newPod := func(createdAtSeconds int64, pool string) corev1.Pod {
		return corev1.Pod{
			CreationTimestamp: metav1.Unix(createdAtSeconds, 0),
			Spec:              corev1.PodSpec{NodeSelector: map[string]string{"pool": pool}},
		}
	}
	testCases := map[string]struct {
		pods         []corev1.Pod
		expectedPool string
	}{
		"no pods":                       {expectedPool: "a"},
		"newest pod has the selector":   {pods: []corev1.Pod{newPod(1, "b"), newPod(2, "a")}, expectedPool: "a"},
		"newest pod lacks the selector": {pods: []corev1.Pod{newPod(1, "a"), newPod(2, "b")}, expectedPool: ""},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			selector := podadmission.GetNamespaceNodeSelector(namespace, testCase.pods)
			fixture.RequireNoError(t, fixture.CheckEqual(selector["pool"], testCase.expectedPool))
		})
	}
}
