package nodeplan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/test/fixture"
)

func TestIsWaitingForCardIgnoresCausesThatNoNodeRemoves(t *testing.T) {
	isExpectedByMessage := map[string]bool{
		"0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had no GPU cards.":   true,
		"0/2 nodes are available: 2 Insufficient berth.sh/vram.":                     false,
		"0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.": false,
		`0/2 nodes are available: persistentvolumeclaim "weights" not found.`:        false,
	}
	for message, isExpected := range isExpectedByMessage {
		pod := fixture.NewPod("pod", "vram=1Gi")
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: message}}
		fixture.RequireNoError(t, fixture.CheckValue("result for "+message, nodeplan.IsWaitingForCard(pod), isExpected))
	}
}
