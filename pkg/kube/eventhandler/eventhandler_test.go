package eventhandler_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/berth-sh/berth/pkg/kube/eventhandler"
)

func TestHandlerPassesOldAndNewObject(t *testing.T) {
	type change struct {
		OldPod *corev1.Pod
		NewPod *corev1.Pod
	}
	var actual []change
	handler := eventhandler.New(func(oldPod, newPod *corev1.Pod, _ eventhandler.Queue) {
		actual = append(actual, change{OldPod: oldPod, NewPod: newPod})
	})
	first := &corev1.Pod{ResourceVersion: "1"}
	second := &corev1.Pod{ResourceVersion: "2"}

	handler.Create(t.Context(), event.CreateEvent{Object: first}, nil)
	handler.Update(t.Context(), event.UpdateEvent{ObjectOld: first, ObjectNew: second}, nil)
	handler.Delete(t.Context(), event.DeleteEvent{Object: second}, nil)

	expected := []change{{NewPod: first}, {OldPod: first, NewPod: second}, {OldPod: second}}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected changes (-expected +actual):\n%s", diff)
	}
}
