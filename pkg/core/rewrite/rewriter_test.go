package rewrite_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/rewritecases"
)

func newNamespace(annotations map[string]string) *corev1.Namespace {
	return &corev1.Namespace{Labels: map[string]string{v1alpha1.LabelRewriteRequests: "true"}, Annotations: annotations}
}

func rewritePod(t *testing.T, testCase rewritecases.Case, namespace *corev1.Namespace) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	RequireNoError(t, yaml.UnmarshalStrict([]byte(testCase.FormatManifest()), &pod))
	request.SetDefaultRequests(&pod.Spec)
	rewrite.NewDefaultPolicy().ForNamespace(namespace).Apply(&pod)
	return &pod
}

func TestApplyPassesSharedCases(t *testing.T) {
	for name, testCase := range rewritecases.List() {
		t.Run(name, func(t *testing.T) {
			pod := rewritePod(t, testCase, newNamespace(nil))
			_, err := request.Parse(pod)
			RequireNoError(t, err, CheckEqual(rewritecases.Describe(pod), testCase.Expected))
		})
	}
}

func TestApplyDependsOnPodAndNamespace(t *testing.T) {
	const nvidiaSuffix = " on nvidia, tolerating nvidia.com/gpu"
	sizedNamespace := newNamespace(map[string]string{v1alpha1.AnnotationDefaultVRAM: "6Gi"})
	testCases := map[string]struct {
		pod       rewritecases.Case
		namespace *corev1.Namespace
	}{
		"namespace without the label": {namespace: &corev1.Namespace{}},
		"size of the namespace":       {namespace: sizedNamespace, pod: rewritecases.Case{Expected: "vram=6Gi" + nvidiaSuffix}},
		"size of the pod": {
			namespace: sizedNamespace,
			pod:       rewritecases.Case{Annotations: "berth.sh/default-vram: 1Gi", Expected: "vram=1Gi" + nvidiaSuffix},
		},
		"empty size of the pod": {
			namespace: sizedNamespace,
			pod:       rewritecases.Case{Annotations: `berth.sh/default-vram: ""`, Expected: "gpu=1" + nvidiaSuffix},
		},
		"pod on a node":     {namespace: sizedNamespace, pod: rewritecases.Case{SpecFields: "nodeName: a"}},
		"another scheduler": {namespace: sizedNamespace, pod: rewritecases.Case{SpecFields: "schedulerName: volcano"}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			testCase.pod.Limits = "nvidia.com/gpu: 1"
			RequireNoError(t, CheckEqual(rewritecases.Describe(rewritePod(t, testCase.pod, testCase.namespace)), testCase.pod.Expected))
		})
	}
}

func TestCheckPodNamesTheCause(t *testing.T) {
	testCases := map[string]rewritecases.Case{
		"spec.nodeName":                   {Limits: "nvidia.com/gpu: 1", SpecFields: "nodeName: a"},
		`schedulerName is "volcano"`:      {Limits: "nvidia.com/gpu: 1", SpecFields: "schedulerName: volcano"},
		`is "4GB", and must be a size`:    {Limits: "nvidia.com/gpu: 1", Annotations: "berth.sh/default-vram: 4GB"},
		"requests cards in more than one": {Limits: "nvidia.com/gpu: 1, gpu.intel.com/xe: 1"},
	}
	namespace := newNamespace(nil)
	for expectedPhrase, testCase := range testCases {
		t.Run(expectedPhrase, func(t *testing.T) {
			err := rewrite.NewDefaultPolicy().ForNamespace(namespace).CheckPod(rewritePod(t, testCase, namespace))
			RequireNoError(t, CheckErrorContains(err, expectedPhrase))
		})
	}
}

func TestHAMiMemoryImpliesADevice(t *testing.T) {
	pod := rewritePod(t, rewritecases.Case{Limits: "nvidia.com/gpumem: 3000"}, &corev1.Namespace{})
	RequireNoError(t, CheckEqual(cmp.Diff([]corev1.ResourceName{"nvidia.com/gpu"}, rewrite.ListDeviceResources(pod)), ""))
}

func TestParsePolicyRejectsBindingWithoutSizes(t *testing.T) {
	_, err := rewrite.ParsePolicy(&admissionv1.MutatingAdmissionPolicyBinding{Name: rewrite.PolicyName})
	RequireNoError(t, CheckErrorContains(err, "berth.sh/slot-vram-min"))
}
