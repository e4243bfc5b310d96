package kueueworkload_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// Kueue adds no annotation of its own to a pod while its TopologyAwareScheduling feature gate is off. The pods in these
// tests have only Berth's fallback annotation.

func TestFallbackAnnotationMatchesReservation(t *testing.T) {
	workload := newWorkload("vram=1Gi", 1, 1)
	pod := fixture.NewPod("member", "vram=1Gi")
	pod.Annotations = kueueworkload.BuildPodSetUpdates(workload)[0].Annotations
	fixture.RequireNoError(t, fixture.CheckValue("reservation key", state.NewPodSetKey(pod), buildPodSets(t, workload)[0].Key))
}

func TestPodsOfCopiedJobAreMatchedByOwner(t *testing.T) {
	jobReference := metav1.OwnerReference{APIVersion: "batch/v1", Kind: "Job", Name: "job", UID: "job-uid", Controller: new(true)}
	workload := newWorkload("vram=1Gi", 1, 1)
	workload.OwnerReferences = []metav1.OwnerReference{jobReference}
	workload.Spec.PodSets[0].Template.Annotations = map[string]string{v1alpha1.AnnotationWorkload: "original/main"}
	pod := newBoundPod("original/main")
	pod.OwnerReferences = []metav1.OwnerReference{jobReference}

	fixture.RequireNoError(t,
		fixture.CheckValue("updates of the annotated template", len(kueueworkload.BuildPodSetUpdates(workload)), 0),
		fixture.CheckValue("reservation key", buildPodSets(t, workload)[0].Key, state.NewControllerKey(pod)),
		fixture.CheckValue("bound pods", countBoundPods(t, workload, pod), 1),
	)
}

// Release v0.1.0 wrote the Workload's UID into the annotation, and recorded the end of a reservation only in the message.
func TestCheckStoredByEarlierRelease(t *testing.T) {
	update := kueue.PodSetUpdate{Name: "main", Annotations: map[string]string{v1alpha1.AnnotationWorkload: "workload-uid/main"}}
	check := kueue.AdmissionCheckState{State: kueue.CheckStateReady, PodSetUpdates: []kueue.PodSetUpdate{update}}
	workload := newWorkload("vram=1Gi", 1, 1)
	workload.Status.AdmissionChecks = []kueue.AdmissionCheckState{check}
	fixture.RequireNoError(t,
		fixture.CheckValue("bound pods", countBoundPods(t, workload, newBoundPod("workload-uid/main")), 1),
		fixture.CheckValue("HasReservation before its end", kueueworkload.HasReservation(workload, check), true),
	)

	check.Message = "All its pods have been bound."
	fixture.RequireNoError(t,
		fixture.CheckValue("HasReservation after its end", kueueworkload.HasReservation(workload, check), false))
}

func TestPodOwnedWorkloadGetsAnnotationsOfItsPod(t *testing.T) {
	member := fixture.NewPod("member", "vram=1Gi", fixture.WithCardSelector("berth.sh/vendor=intel"))
	workload := newWorkload("vram=1Gi", 1, 1)
	workload.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: member.Name, UID: member.UID}}

	podSets, err := kueueworkload.BuildPodSets(workload, nil, podadmission.Inputs{}, []corev1.Pod{*member})
	fixture.RequireNoError(t, err)
	fixture.RequireNoError(t,
		fixture.CheckValue("card selector", fmt.Sprint(podSets[0].Request.Selector), "berth.sh/vendor=intel"))
}

func newBoundPod(fallbackAnnotation string) *corev1.Pod {
	pod := fixture.NewPod("member", "vram=1Gi", fixture.WithAnnotation(v1alpha1.AnnotationWorkload, fallbackAnnotation))
	pod.Spec.NodeName = "n-0"
	return pod
}

func countBoundPods(t *testing.T, workload *kueue.Workload, pod *corev1.Pod) int {
	t.Helper()
	timing := kueueworkload.Timing{Now: newTime(time.Hour).Time, Timeout: time.Minute}
	return kueueworkload.ComputeProgress(workload, buildPodSets(t, workload), []corev1.Pod{*pod}, timing).BoundCount
}
