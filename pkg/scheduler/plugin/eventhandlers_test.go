package plugin

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestEventHandler(t *testing.T) {
	oldPod := &corev1.Pod{Name: "pod", UID: "old"}
	newPod := &corev1.Pod{Name: "pod", UID: "new"}
	cases := map[string]struct {
		sendEvent     func(toolscache.ResourceEventHandler)
		expectedCalls []string
	}{
		"add": {
			sendEvent:     func(handler toolscache.ResourceEventHandler) { handler.OnAdd(oldPod, false) },
			expectedCalls: []string{"set old"},
		},
		"update": {
			sendEvent:     func(handler toolscache.ResourceEventHandler) { handler.OnUpdate(oldPod, oldPod) },
			expectedCalls: []string{"set old"},
		},
		"update to another UID": {
			sendEvent:     func(handler toolscache.ResourceEventHandler) { handler.OnUpdate(oldPod, newPod) },
			expectedCalls: []string{"remove old", "set new"},
		},
		"delete": {
			sendEvent:     func(handler toolscache.ResourceEventHandler) { handler.OnDelete(oldPod) },
			expectedCalls: []string{"remove old"},
		},
		"delete with a tombstone": {
			sendEvent: func(handler toolscache.ResourceEventHandler) {
				handler.OnDelete(toolscache.DeletedFinalStateUnknown{Obj: oldPod})
			},
			expectedCalls: []string{"remove old"},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			var calls []string
			tc.sendEvent(newEventHandler(
				func(pod *corev1.Pod) { calls = append(calls, "set "+string(pod.UID)) },
				func(pod *corev1.Pod) { calls = append(calls, "remove "+string(pod.UID)) },
			))
			if diff := cmp.Diff(tc.expectedCalls, calls); diff != "" {
				t.Errorf("unexpected calls (-expected +actual):\n%s", diff)
			}
		})
	}
}
