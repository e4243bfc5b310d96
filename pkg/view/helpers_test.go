package view_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// twoNodeFleet has two nodes, each with one card of 12216Mi, of which 11960Mi can be granted.
const twoNodeFleet = "nodes: [{name: arc, count: 2, cards: [arc-b580]}]"

// The cards of twoNodeFleet.
const (
	firstCard  = "arc-0-0000-03-00-0"
	secondCard = "arc-1-0000-03-00-0"
)

// requireError fails the test unless err contains expected or, if expected is empty, err is nil.
func requireError(t *testing.T, err error, expected string) {
	t.Helper()
	if expected == "" && err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
	if expected != "" && (err == nil || !strings.Contains(err.Error(), expected)) {
		t.Fatalf("the error is %v, expected one that contains %q", err, expected)
	}
}

func moveToOtherNamespace(pod *corev1.Pod) {
	pod.Namespace = "other"
}

func useDefaultScheduler(pod *corev1.Pod) {
	pod.Spec.SchedulerName = corev1.DefaultSchedulerName
}

func addSchedulingGate(pod *corev1.Pod) {
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/gate"}}
}
