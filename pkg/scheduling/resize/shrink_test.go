package resize

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

func TestDecideShrink(t *testing.T) {
	// withShrink adds a pod that is shrinking from 8Gi to 4Gi at revision 3, and whose annotation has the given value.
	withShrink := func(budget string, edit func(*testNode)) func(*testNode) {
		return func(n *testNode) {
			n.addPod("subject", "vram=10Gi", "main=8Gi>4Gi", resizeTo("main", budget), atRevision(3), markInProgress)
			edit(n)
		}
	}
	acknowledge := func(revision int64, vram, message string) func(*testNode) {
		return func(n *testNode) { n.acknowledge("subject", revision, vram, message) }
	}
	runDecideCases(t, map[string]decideCase{
		"first step keeps the VRAM": {
			setUp:          func(n *testNode) { n.addPod("subject", "vram=8Gi", "main=8Gi", resizeTo("main", "4Gi")) },
			expectedRecord: "main=8Gi>4Gi",
			expectedReason: v1alpha1.ReasonResizeInProgress,
		},
		"no acknowledgement": {
			setUp:          withShrink("4Gi", func(*testNode) {}),
			expectedReason: v1alpha1.ReasonResizeInProgress,
		},
		"pod has not started": {
			setUp:           withShrink("4Gi", func(n *testNode) { n.pods["subject"].Status.Phase = corev1.PodPending }),
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "when the pod's containers are created",
		},
		"acknowledgement of an earlier revision": {
			setUp:          withShrink("4Gi", acknowledge(1, "4Gi", "")),
			expectedReason: v1alpha1.ReasonResizeInProgress,
		},
		"usage above the target": {
			setUp:           withShrink("4Gi", acknowledge(3, "8Gi", "the container uses 6Gi")),
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "on card a: the container uses 6Gi",
		},
		"acknowledgement": {
			setUp:           withShrink("4Gi", acknowledge(3, "4Gi", "")),
			expectedRecord:  "main=4Gi",
			expectedReason:  v1alpha1.ReasonResized,
			expectedMessage: `container "main" has a budget of 4Gi`,
		},
		"acknowledgement on one of two cards": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=16Gi cards=2", "main=8Gi>4Gi main=8Gi>4Gi@b", resizeTo("main", "8Gi"), atRevision(1))
				n.acknowledge("subject", 1, "4Gi", "")
			},
			expectedReason: v1alpha1.ReasonResizeInProgress,
		},
		"agent downgraded after its acknowledgement": {
			setUp: withShrink("4Gi", func(n *testNode) {
				acknowledge(3, "4Gi", "")(n)
				n.cards["a"].Status.SupportsResize = false
			}),
			expectedReason: v1alpha1.ReasonResizePending,
		},
		"new target": {
			setUp:          withShrink("6Gi", acknowledge(3, "4Gi", "")),
			expectedRecord: "main=8Gi>6Gi",
			expectedReason: v1alpha1.ReasonResizeInProgress,
		},
		"canceled": {
			setUp:          withShrink("8Gi", acknowledge(3, "4Gi", "")),
			expectedRecord: "main=8Gi",
			expectedReason: v1alpha1.ReasonResizeInProgress,
		},
		"replaced by a growth that does not fit": {
			setUp:          withShrink("10Gi", func(n *testNode) { n.addPod("other", "vram=4Gi", "main=4Gi") }),
			expectedRecord: "main=8Gi",
			expectedReason: v1alpha1.ReasonResizePending,
		},
	})
}

func TestDecideCompletion(t *testing.T) {
	withGrownPod := func(appliedVRAM, message string) func(*testNode) {
		return func(n *testNode) {
			n.addPod("subject", "vram=8Gi", "main=8Gi", atRevision(1), markInProgress)
			n.acknowledge("subject", 1, appliedVRAM, message)
		}
	}
	runDecideCases(t, map[string]decideCase{
		"cap is raised": {setUp: withGrownPod("8Gi", ""), expectedReason: v1alpha1.ReasonResized},
		"cap is not raised yet": {
			setUp:          withGrownPod("4Gi", ""),
			expectedReason: v1alpha1.ReasonResizeInProgress,
		},
		"agent reclaims borrowed VRAM first": {
			setUp:           withGrownPod("4Gi", "reclaiming 2Gi"),
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "reclaiming 2Gi",
		},
		"pending request is withdrawn": {
			setUp:          func(n *testNode) { n.addPod("subject", "vram=8Gi", "main=8Gi", markInProgress) },
			expectedReason: v1alpha1.ReasonResized,
		},
	})
}
