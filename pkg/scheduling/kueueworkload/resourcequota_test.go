package kueueworkload_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/test/fixture"
)

func TestValidateResourceQuotas(t *testing.T) {
	// The Workload and an existing pod request 70Gi each.
	hard := corev1.ResourceList{"requests.berth.sh/vram": resource.MustParse("120Gi")}
	quotas := []corev1.ResourceQuota{{Name: "team", Spec: corev1.ResourceQuotaSpec{Hard: hard}}}

	testCases := map[string]struct {
		editPod             fixture.PodOption
		expectedAwaitedPods []types.UID
		expectedErr         string
	}{
		"unrelated pod": {
			editPod:     func(*corev1.Pod) {},
			expectedErr: "The pods request 70Gi of berth.sh/vram, and ResourceQuota team has 50Gi left.",
		},
		"pod that owns the Workload": {
			editPod: func(pod *corev1.Pod) { pod.UID = "owner" },
		},
		"member of the pod group": {
			editPod: func(pod *corev1.Pod) { pod.Labels = map[string]string{"kueue.x-k8s.io/pod-group-name": "job"} },
		},
		"finished pod": {
			editPod: func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded },
		},
		"terminating pod": {
			editPod:             func(pod *corev1.Pod) { pod.DeletionTimestamp = new(newTime(time.Second)) },
			expectedAwaitedPods: []types.UID{"existing"},
		},
		"terminating pod after its grace period": {
			editPod: func(pod *corev1.Pod) { pod.DeletionTimestamp = new(newTime(-time.Second)) },
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			workload := newWorkload("vram=70Gi", 1, 1)
			workload.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", UID: "owner"}}
			pods := []corev1.Pod{*fixture.NewPod("existing", "vram=70Gi", testCase.editPod)}

			awaitedPods, err := kueueworkload.ValidateResourceQuotas(workload,
				buildPodSets(t, workload), quotas, pods, newTime(0).Time)
			if testCase.expectedErr == "" {
				fixture.RequireNoError(t, err)
			} else {
				fixture.RequireNoError(t, fixture.CheckValue("error", fmt.Sprint(err), testCase.expectedErr))
			}
			if diff := cmp.Diff(testCase.expectedAwaitedPods, awaitedPods); diff != "" {
				t.Errorf("unexpected awaited pods (-expected +actual):\n%s", diff)
			}
		})
	}
}
