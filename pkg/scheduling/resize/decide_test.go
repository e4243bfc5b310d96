package resize

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// decideCase describes a node of two cards with 12Gi of capacity each, and the plan for its pod "subject".
type decideCase struct {
	setUp func(*testNode)
	// expectedRecord and expectedReservation have the syntax of formatGrants, and are empty for nil.
	expectedRecord      string
	expectedReservation string
	// expectedReason is empty if the condition must not change.
	expectedReason  string
	expectedMessage string
}

func runDecideCases(t *testing.T, cases map[string]decideCase) {
	t.Helper()
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			node := newTestNode(t)
			tc.setUp(node)

			input := node.buildInput()
			plan := Decide(input)

			actualRecord := ""
			if plan.Record != nil {
				actualRecord = formatGrants(plan.Record.Grants)
				fixture.RequireNoError(t, fixture.CheckValue("revision", plan.Record.Revision, input.Tenant.Revision+1))
			}
			var actualReason, actualMessage string
			if plan.Status != nil {
				actualReason = plan.Status.Reason()
				actualMessage = plan.Status.Message
				isSettled := IsSettled(input.Pod, input.Tenant.Grants, input.Spec)
				fixture.RequireNoError(t, fixture.CheckValue("result of IsSettled", isSettled, false))
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("record", actualRecord, tc.expectedRecord),
				fixture.CheckValue("reservation", formatGrants(plan.ReservedGrants), tc.expectedReservation),
				fixture.CheckValue(fmt.Sprintf("reason for %q", actualMessage), actualReason, tc.expectedReason),
				fixture.CheckContains(actualMessage, tc.expectedMessage))
		})
	}
}

func TestDecideGrowth(t *testing.T) {
	runDecideCases(t, map[string]decideCase{
		"pod at its limit": {
			setUp: func(n *testNode) { n.addPod("subject", "vram=4Gi", "main=4Gi") },
		},
		"exactly enough free VRAM": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=10Gi", "main=4Gi", resizeTo("main", "8Gi"))
				n.addPod("other", "vram=4Gi", "main=4Gi")
			},
			expectedRecord:      "main=8Gi",
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"removed annotation": {
			setUp:               func(n *testNode) { n.addPod("subject", "vram=10Gi", "main=4Gi") },
			expectedRecord:      "main=10Gi",
			expectedReservation: "main=10Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"1Mi too little": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=10Gi", "main=4Gi", resizeTo("main", "8193Mi"))
				n.addPod("other", "vram=4Gi", "main=4Gi")
			},
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: `resizing container "main" to 8193Mi: card a is 1Mi short`,
		},
		"one of two cards is short": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=20Gi cards=2", "main=2Gi main=2Gi@b", resizeTo("main", "16Gi"))
				n.addPod("other", "vram=6Gi", "main=6Gi@b")
			},
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "to 16Gi: card b is 2Gi short",
		},
		"two cards grow together": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=20Gi cards=2", "main=2Gi main=2Gi@b", resizeTo("main", "16Gi"))
			},
			expectedRecord:      "main=8Gi main=8Gi@b",
			expectedReservation: "main=8Gi main=8Gi@b",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"sidecar adds to the app container": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=8Gi proxy=1Gi", fixture.WithSidecar("proxy", "vram=4Gi"))
				n.addPod("other", "vram=1Gi", "main=1Gi")
			},
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: `"proxy" to 4Gi: card a is 1Gi short`,
		},
		"growth within the budget of an init container, on an overcommitted card": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=2Gi init=8Gi", fixture.WithInitContainer("init", "vram=8Gi"))
				n.addPod("other", "vram=4Gi", "main=4Gi")
				n.setUsage("other", "6Gi")
			},
			expectedRecord:      "main=8Gi init=8Gi",
			expectedReservation: "main=8Gi init=8Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"terminating tenant frees enough": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi")
				n.addPod("other", "vram=8Gi", "main=8Gi")
				n.exitingPods.Insert("other")
			},
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
			expectedMessage:     "the VRAM is reserved",
		},
		"shrink of another pod frees enough": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi")
				n.addPod("other", "vram=8Gi", "main=8Gi>4Gi", atRevision(1))
			},
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"blocked shrink of another pod": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi")
				n.addPod("other", "vram=8Gi", "main=8Gi>4Gi", atRevision(1))
				n.acknowledge("other", 1, "8Gi", "the container uses 7Gi")
			},
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "card a is 4Gi short",
		},
		"shrink of a pod that has not started": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi")
				n.addPod("other", "vram=8Gi", "main=8Gi>4Gi", atRevision(1), withPhase(corev1.PodPending))
			},
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "card a is 4Gi short",
		},
		"completed init container below its limit": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=2Gi", "main=2Gi init=4Gi",
					fixture.WithInitContainer("init", "vram=8Gi"), withPhase(corev1.PodRunning))
			},
		},
		"annotation on a completed init container": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=2Gi", "main=2Gi init=4Gi",
					fixture.WithInitContainer("init", "vram=8Gi"), withPhase(corev1.PodRunning), resizeTo("init", "6Gi"))
			},
			expectedReason:  v1alpha1.ReasonResizeInfeasible,
			expectedMessage: "the container has exited",
		},
		"VRAM moves between containers": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=10Gi", "main=2Gi second=10Gi",
					fixture.WithContainer("second", "vram=10Gi"), resizeTo("second", "2Gi"))
			},
			expectedRecord:      "main=2Gi second=10Gi>2Gi",
			expectedReservation: "main=10Gi second=10Gi>2Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"borrower of equal priority": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi")
				n.addPod("borrower", "vram=8Gi vram-min=1Gi", "main=1Gi")
				n.setUsage("borrower", "7Gi")
			},
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "card a is 3Gi short",
		},
		"borrower of lower priority": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi", fixture.WithPriority(1))
				n.addPod("borrower", "vram=8Gi vram-min=1Gi", "main=1Gi")
				n.setUsage("borrower", "7Gi")
			},
			expectedRecord:      "main=8Gi",
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"borrower has taken reserved VRAM": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi")
				n.addPod("borrower", "vram=8Gi vram-min=1Gi", "main=1Gi")
				n.setUsage("borrower", "7Gi")
				n.reservedGrants = "main=8Gi"
			},
			expectedRecord:      "main=8Gi",
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"burstable container grows into what it borrows": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi vram-min=1Gi", "main=1Gi", resizeTo("main", "8Gi"))
				n.addPod("other", "vram=4Gi", "main=4Gi")
				n.setUsage("subject", "8Gi")
				n.setQuota("1Gi")
			},
			expectedRecord:      "main=8Gi",
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"nominated preemptor of lower priority": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi", fixture.WithPriority(9))
				n.nominate("main=6Gi", 1, state.AwaitsVictims)
			},
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "card a is 2Gi short",
		},
		"completion reservation of higher priority": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi")
				n.nominate("main=6Gi", 1, state.AwaitsCompletion)
			},
			expectedReason: v1alpha1.ReasonResizePending,
		},
		"completion reservation of equal priority": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi")
				n.nominate("main=6Gi", 0, state.AwaitsCompletion)
			},
			expectedRecord:      "main=8Gi",
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
		"cordoned card": {
			setUp: func(n *testNode) {
				n.addPod("subject", "vram=8Gi", "main=4Gi")
				n.cards["a"].Spec.Unschedulable = true
			},
			expectedRecord:      "main=8Gi",
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizeInProgress,
		},
	})
}

func TestDecideFailureCauses(t *testing.T) {
	withGrowth := func(edit func(*testNode)) func(*testNode) {
		return func(n *testNode) {
			n.addPod("subject", "vram=8Gi memory=6Gi", "main=4Gi")
			edit(n)
		}
	}
	runDecideCases(t, map[string]decideCase{
		"quota": {
			setUp: withGrowth(func(n *testNode) {
				n.addPod("other", "vram=4Gi", "main=4Gi@b")
				n.setQuota("11Gi")
			}),
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "exceed the 11Gi of ResourceQuota vram by 1Gi",
		},
		"memory request on unified memory": {
			setUp:           withGrowth(func(n *testNode) { n.cards["a"].Status.Hardware.UnifiedMemory = true }),
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "memory request of 6Gi must cover 8Gi",
		},
		"memory request that is being lowered": {
			setUp: withGrowth(func(n *testNode) {
				n.cards["a"].Status.Hardware.UnifiedMemory = true
				allocated := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("9Gi")}
				n.pods["subject"].Status.ContainerStatuses = []corev1.ContainerStatus{
					{Name: "main", AllocatedResources: allocated, Resources: &corev1.ResourceRequirements{Requests: allocated}},
				}
			}),
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "memory request of 6Gi must cover 8Gi",
		},
		"card is not Ready": {
			setUp:           withGrowth(func(n *testNode) { n.cards["a"].Status.Conditions = nil }),
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "card a is not Ready",
		},
		"card is not Ready while VRAM is reserved": {
			setUp: withGrowth(func(n *testNode) {
				n.cards["a"].Status.Conditions = nil
				n.reservedGrants = "main=8Gi"
			}),
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizePending,
		},
		"card is deleted while VRAM is reserved": {
			setUp: withGrowth(func(n *testNode) {
				delete(n.cards, "a")
				n.reservedGrants = "main=8Gi"
			}),
			expectedReservation: "main=8Gi",
			expectedReason:      v1alpha1.ReasonResizePending,
		},
		"card is deleted": {
			setUp:           withGrowth(func(n *testNode) { delete(n.cards, "a") }),
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "GPUCard a does not exist",
		},
		"agent of the previous release": {
			setUp:           withGrowth(func(n *testNode) { n.cards["a"].Status.SupportsResize = false }),
			expectedReason:  v1alpha1.ReasonResizePending,
			expectedMessage: "upgrade the agent",
		},
		"library cap": {
			setUp:           withGrowth(func(n *testNode) { n.cards["a"].Status.Hardware.Cap = v1alpha1.CapLibrary }),
			expectedReason:  v1alpha1.ReasonResizeInfeasible,
			expectedMessage: "HAMi-core",
		},
		"budget exceeds the card": {
			setUp:           func(n *testNode) { n.addPod("subject", "vram=20Gi", "main=4Gi") },
			expectedReason:  v1alpha1.ReasonResizeInfeasible,
			expectedMessage: "need 20Gi on card a, which can grant at most 12Gi",
		},
		"annotation above the limit": {
			setUp:           func(n *testNode) { n.addPod("subject", "vram=8Gi", "main=4Gi", resizeTo("main", "9Gi")) },
			expectedReason:  v1alpha1.ReasonResizeInfeasible,
			expectedMessage: "annotation resize.berth.sh/main: 9Gi is more than",
		},
		"whole card": {
			setUp:           func(n *testNode) { n.addPod("subject", "gpu=1", "main=12Gi", resizeTo("main", "9Gi")) },
			expectedReason:  v1alpha1.ReasonResizeInfeasible,
			expectedMessage: "requests whole cards",
		},
	})
}

func TestDecideOnMIGCard(t *testing.T) {
	withInstance := func(budget string) func(*testNode) {
		return func(n *testNode) {
			card := &fixture.NewCards(n.t, "{model: a30, mig: true}")[0]
			card.Name = "a"
			n.cards["a"] = card
			profile := state.NewFromObjects(nil, []v1alpha1.GPUCard{*card}, nil).Node(nodeName).Cards[0].Geometry.FindProfile("2g.12gb")
			n.addPod("subject", "vram=20Gi", "main="+profile.VRAM.ExactString(), resizeTo("main", budget))
			n.records["subject"].Grants[0].MIG = v1alpha1.MIGInstance{Profile: profile.Name, Size: 2}
		}
	}
	const refusal = "MIG instance 2g.12gb, which has a fixed size"
	runDecideCases(t, map[string]decideCase{
		"annotation that the pod was admitted on": {setUp: withInstance("8Gi")},
		"larger profile":  {setUp: withInstance("16Gi"), expectedReason: v1alpha1.ReasonResizeInfeasible, expectedMessage: refusal},
		"smaller profile": {setUp: withInstance("2Gi"), expectedReason: v1alpha1.ReasonResizeInfeasible, expectedMessage: refusal},
	})
}
