package hooks

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/test/fixture"
)

// newRunningPod returns a bound pod whose spec has specResources, and whose container runs with statusResources.
func newRunningPod(specResources, statusResources string) *corev1.Pod {
	pod := fixture.NewPod("pod", specResources, fixture.WithNodeName("node-a"))
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubectl"}}
	pod.Spec.Containers[0].Command = []string{"sleep"}
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 8080}}
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "token", Projected: &corev1.ProjectedVolumeSource{}},
		{Name: "data", PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}},
	}
	running := fixture.NewPod("pod", statusResources).Spec.Containers[0].Resources
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Resources: &running, AllocatedResources: running.Requests}}
	return pod
}

func TestUpstreamTransformRemovesOnlyManagedFields(t *testing.T) {
	expected := newRunningPod("cpu=1", "cpu=1")
	sched := newScheduler(t, &fakePlugin{}, expected.DeepCopy())
	sched.Start()

	actual, err := sched.Informers.Core().V1().Pods().Lister().Pods(expected.Namespace).Get(expected.Name)
	fixture.RequireNoError(t, err)
	expected.ManagedFields = nil
	expected.ResourceVersion = actual.ResourceVersion
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected pod in the informer (-expected +actual):\n%s", diff)
	}
}

func TestTrimmedPodUsesTheSameNodeResources(t *testing.T) {
	cases := map[string]*corev1.Pod{
		"steady pod":               newRunningPod("cpu=1 memory=2", "cpu=1 memory=2"),
		"pod that is being shrunk": newRunningPod("cpu=1 memory=2", "cpu=4 memory=2"),
	}
	for name, original := range cases {
		t.Run(name, func(t *testing.T) {
			sched := newScheduler(t, &fakePlugin{}, original.DeepCopy())
			fixture.RequireNoError(t, TrimBoundPods(sched.Informers.Core().V1().Pods().Informer()))
			sched.Start()

			trimmed, err := sched.Informers.Core().V1().Pods().Lister().Pods(original.Namespace).Get(original.Name)
			fixture.RequireNoError(t, err)
			fixture.RequireNoError(t,
				fixture.CheckValue("count of managedFields", len(trimmed.ManagedFields), 0),
				fixture.CheckValue("length of the command", len(trimmed.Spec.Containers[0].Command), 0),
				fixture.CheckValue("resources", request.ComputePodResources(trimmed), request.ComputePodResources(original)),
			)
			if diff := cmp.Diff(original.Spec.Volumes[1:], trimmed.Spec.Volumes); diff != "" {
				t.Errorf("unexpected volumes (-expected +actual):\n%s", diff)
			}

			expected := framework.NewNodeInfo(original)
			actual := framework.NewNodeInfo(trimmed)
			diff := cmp.Diff(expected.Requested, actual.Requested) + cmp.Diff(expected.UsedPorts, actual.UsedPorts) +
				cmp.Diff(expected.PVCRefCounts, actual.PVCRefCounts)
			if diff != "" {
				t.Errorf("unexpected NodeInfo (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestTrimmedPodsShareEqualResourceLists(t *testing.T) {
	cases := map[string]struct {
		otherPod      *corev1.Pod
		expectSharing bool
	}{
		"equal requests":     {otherPod: newRunningPod("cpu=1 memory=2", "cpu=4 memory=2"), expectSharing: true},
		"swapped quantities": {otherPod: newRunningPod("cpu=2 memory=1", "cpu=2 memory=1")},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			trimmer := newPodTrimmer()
			pod := newRunningPod("cpu=1 memory=2", "cpu=1 memory=2")
			trimmer.trimBoundPod(pod)
			trimmer.trimBoundPod(tc.otherPod)

			isShared := getRequestsAddress(pod) == getRequestsAddress(tc.otherPod)
			fixture.RequireNoError(t, fixture.CheckValue("sharing of the request list", isShared, tc.expectSharing))
		})
	}
}

func TestTrimmedReplicasShareSpecAndKeepTheirOwnFields(t *testing.T) {
	trimmer := newPodTrimmer()
	first := newRunningPod("cpu=1", "cpu=1")
	replica := newRunningPod("cpu=1", "cpu=1")
	replica.Spec.NodeName = "node-b"
	replica.Spec.Hostname = "replica"
	replica.Spec.Volumes[1].PersistentVolumeClaim.ClaimName = "replica-data"
	unrelated := newRunningPod("cpu=1", "cpu=1")
	unrelated.Spec.Priority = new(int32(7))
	for _, pod := range []*corev1.Pod{first, replica, unrelated} {
		trimmer.trimBoundPod(pod)
	}

	fixture.RequireNoError(t,
		fixture.CheckValue("sharing with the replica", &replica.Spec.Containers[0] == &first.Spec.Containers[0], true),
		fixture.CheckValue("node name", replica.Spec.NodeName, "node-b"),
		fixture.CheckValue("host name", replica.Spec.Hostname, "replica"),
		fixture.CheckValue("claim name", replica.Spec.Volumes[0].PersistentVolumeClaim.ClaimName, "replica-data"),
		fixture.CheckValue("priority of the unrelated pod", *unrelated.Spec.Priority, 7),
	)
}

func getRequestsAddress(pod *corev1.Pod) uintptr {
	return reflect.ValueOf(pod.Spec.Containers[0].Resources.Requests).Pointer()
}
