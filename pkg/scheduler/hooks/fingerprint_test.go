package hooks

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/test/fixture"
)

func TestFingerprintSurvivesRepeatedTrimming(t *testing.T) {
	pod := newRunningPod("vram=1Gi", "cpu=1")
	pod.Annotations = map[string]string{v1alpha1.AnnotationGrant: "{}"}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "llm", Controller: new(true)}}
	expected := workload.ComputeFingerprint(pod, "main")

	trimmer := newPodTrimmer()
	for range 2 {
		_, err := trimmer.transform(pod)
		fixture.RequireNoError(t, err)
	}

	_, parseErr := request.Parse(pod)
	fixture.RequireNoError(t, parseErr, fixture.CheckValue("fingerprint", GetFingerprint(pod, "main"), expected))
}
