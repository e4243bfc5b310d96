package conflicts

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func markRejected(pod *corev1.Pod) {
	waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerError"}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: waiting}}
}

func TestReconcile(t *testing.T) {
	card := &fixture.NewCards(t, "{model: lab, vram: 16Gi}")[0]
	newTenant := func(name string, vram size.Bytes, options ...fixture.PodOption) *corev1.Pod {
		pod := fixture.NewBoundPod(t, name, card.Spec.NodeName, grant.Grant{Card: card.Name, VRAM: vram})
		pod.Status.Phase = corev1.PodPending
		for _, option := range options {
			option(pod)
		}
		return pod
	}
	testCases := map[string]struct {
		pod                  *corev1.Pod
		otherPod             *corev1.Pod
		isCardMissing        bool
		expectsFailure       bool
		expectedRequeueAfter time.Duration
	}{
		"grants exceed the card": {
			pod:            newTenant("pod", 10*size.Gi, markRejected),
			otherPod:       newTenant("other", 10*size.Gi),
			expectsFailure: true,
		},
		"grants fit": {
			pod:                  newTenant("pod", 10*size.Gi, markRejected),
			otherPod:             newTenant("other", 2*size.Gi),
			expectedRequeueAfter: 2 * time.Second,
		},
		"other pod is terminating": {
			pod:                  newTenant("pod", 10*size.Gi, markRejected),
			otherPod:             newTenant("other", 10*size.Gi, controllertest.MarkTerminating),
			expectedRequeueAfter: 2 * time.Second,
		},
		"other pod is blocked too": {
			pod:                  newTenant("pod", 10*size.Gi, markRejected),
			otherPod:             newTenant("other", 10*size.Gi, markRejected),
			expectedRequeueAfter: 2 * time.Second,
		},
		"card is missing": {
			pod:                  newTenant("pod", 10*size.Gi, markRejected),
			otherPod:             newTenant("other", 10*size.Gi),
			isCardMissing:        true,
			expectedRequeueAfter: 2 * time.Second,
		},
		"pod was not rejected": {
			pod:      newTenant("pod", 10*size.Gi),
			otherPod: newTenant("other", 10*size.Gi),
		},
		"pod is terminating": {
			pod:      newTenant("pod", 10*size.Gi, markRejected, controllertest.MarkTerminating),
			otherPod: newTenant("other", 10*size.Gi),
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := []client.Object{testCase.pod, testCase.otherPod}
			if !testCase.isCardMissing {
				objects = append(objects, card.DeepCopy())
			}
			env := controllertest.NewEnvironment(t, objects...)
			reconciler := NewReconciler(env.Client, env.Pods, env.Recorder)
			key := client.ObjectKeyFromObject(testCase.pod)

			result, err := reconciler.Reconcile(t.Context(), reconcile.Request{NamespacedName: key})

			var actual corev1.Pod
			fixture.RequireNoError(t, err, env.Client.Get(t.Context(), key, &actual))
			controllertest.ExpectEqual(t, "RequeueAfter", testCase.expectedRequeueAfter, result.RequeueAfter)
			if !testCase.expectsFailure {
				controllertest.ExpectEqual(t, "phase", corev1.PodPending, actual.Status.Phase)
				return
			}
			controllertest.ExpectEqual(t, "phase", corev1.PodFailed, actual.Status.Phase)
			controllertest.ExpectEqual(t, "reason", "GrantConflict", actual.Status.Reason)
			controllertest.ExpectEqual(t, "events", []string{"GrantConflict"}, env.DrainEventReasons())
			controllertest.ExpectEqual(t, "failed pod count", 1, reconciler.FailedPodCount())
		})
	}
}
