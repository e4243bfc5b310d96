package view_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

// newNodePoolEvent returns an event of the pod p whose message is its reason.
func newNodePoolEvent(podUID types.UID, reason string, age time.Duration) *corev1.Event {
	return &corev1.Event{
		Namespace:      "default",
		Name:           reason,
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "p", UID: podUID},
		Reason:         reason,
		Message:        reason,
		EventTime:      metav1.NewMicroTime(time.Now().Add(-age)),
	}
}

func TestExplainPodReportsLatestNodePoolEvent(t *testing.T) {
	const latestNote = "The controller last reported: NodePoolAtMaximum"
	testCases := map[string]struct {
		isPoolDeleted     bool
		forbiddenResource string
		expectedNotes     string
	}{
		"pool exists":          {expectedNotes: latestNote},
		"pool is deleted":      {isPoolDeleted: true},
		"pools are forbidden":  {forbiddenResource: "gpunodepools", expectedNotes: latestNote},
		"cards are forbidden":  {forbiddenResource: "gpucards", expectedNotes: latestNote},
		"events are forbidden": {forbiddenResource: "events"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, twoNodeFleet)
			pod := fixture.NewPod("p", "vram=20Gi", markUnschedulable)
			cluster.Add(pod)
			cluster.Add(newNodePoolEvent(pod.UID, nodeplan.EventNodeRequested, 3*time.Minute))
			cluster.Add(newNodePoolEvent(pod.UID, nodeplan.EventNodePoolAtMaximum, time.Minute))
			cluster.Add(newNodePoolEvent(pod.UID, nodeplan.EventNodePoolBackoff, 2*time.Minute))
			cluster.Add(newNodePoolEvent("other-uid", nodeplan.EventNoNodePoolFits, 0))
			if !testCase.isPoolDeleted {
				cluster.Add(fixture.NewNodePool(t, "gpu", "{model: a30}"))
			}
			if testCase.forbiddenResource != "" {
				cluster.Forbid(testCase.forbiddenResource)
			}

			explanation, err := view.NewReader(cluster.Clients()).ExplainPod(t.Context(), "default", "p", 1)

			fixture.RequireNoError(t, err)
			fixture.RequireNoError(t, fixture.CheckValue("Notes", strings.Join(explanation.Notes, "\n"), testCase.expectedNotes))
		})
	}
}
