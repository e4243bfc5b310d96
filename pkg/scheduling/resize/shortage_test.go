package resize

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestShortageFindVictims(t *testing.T) {
	victim := func(priority int32) []fixture.PodOption {
		return []fixture.PodOption{fixture.MarkPreemptible, fixture.WithPriority(priority)}
	}
	cases := map[string]struct {
		// subjectGrants grow to 6Gi on each card, at priority 10.
		subjectGrants   string
		addTenants      func(*testNode)
		protectedPod    string
		expectedVictims string
	}{
		"smallest tenant that is enough": {
			subjectGrants: "main=2Gi",
			addTenants: func(n *testNode) {
				n.addPod("small", "vram=1Gi", "main=1Gi", victim(0)...)
				n.addPod("medium", "vram=4Gi", "main=4Gi", victim(0)...)
				n.addPod("large", "vram=5Gi", "main=5Gi", victim(0)...)
				n.addPod("other-card", "vram=4Gi", "main=4Gi@b", victim(-1)...)
			},
			expectedVictims: "medium",
		},
		"lowest priority before fewest victims": {
			subjectGrants: "main=2Gi",
			addTenants: func(n *testNode) {
				n.addPod("low-1", "vram=2Gi", "main=2Gi", victim(0)...)
				n.addPod("low-2", "vram=2Gi", "main=2Gi", victim(0)...)
				n.addPod("high", "vram=6Gi", "main=6Gi", victim(5)...)
			},
			expectedVictims: "low-1 low-2",
		},
		"PDB protects the cheapest": {
			subjectGrants: "main=2Gi",
			addTenants: func(n *testNode) {
				n.addPod("protected", "vram=4Gi", "main=4Gi", victim(0)...)
				n.addPod("large", "vram=6Gi", "main=6Gi", victim(0)...)
			},
			protectedPod:    "protected",
			expectedVictims: "large",
		},
		"evictable tenants are not enough": {
			subjectGrants: "main=2Gi",
			addTenants: func(n *testNode) {
				n.addPod("small", "vram=3Gi", "main=3Gi", victim(0)...)
				n.addPod("equal", "vram=4Gi", "main=4Gi", victim(10)...)
				n.addPod("fixed", "vram=3Gi", "main=3Gi")
			},
		},
		"terminating tenant covers a part": {
			subjectGrants: "main=2Gi",
			addTenants: func(n *testNode) {
				n.addPod("exiting", "vram=3Gi", "main=3Gi")
				n.exitingPods.Insert("exiting")
				n.addPod("small", "vram=1Gi", "main=1Gi", victim(0)...)
				n.addPod("large", "vram=6Gi", "main=6Gi", victim(0)...)
			},
			expectedVictims: "small",
		},
		"one victim serves both cards": {
			subjectGrants: "main=2Gi main=2Gi@b",
			addTenants: func(n *testNode) {
				n.addPod("single", "vram=4Gi", "main=4Gi", victim(0)...)
				n.addPod("double", "vram=12Gi cards=2", "main=6Gi main=6Gi@b", victim(0)...)
				n.addPod("fixed", "vram=4Gi", "main=4Gi@b")
			},
			expectedVictims: "double",
		},
		"second card has no victim": {
			subjectGrants: "main=2Gi main=2Gi@b",
			addTenants: func(n *testNode) {
				n.addPod("single", "vram=10Gi", "main=10Gi", victim(0)...)
				n.addPod("fixed", "vram=10Gi", "main=10Gi@b")
			},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			node := newTestNode(t)
			cardCount := len(strings.Fields(tc.subjectGrants))
			limits := fmt.Sprintf("vram=%s cards=%d", size.Bytes(6*cardCount)*size.Gi, cardCount)
			node.addPod("subject", limits, tc.subjectGrants, fixture.WithPriority(10))
			tc.addTenants(node)

			victims := Decide(node.buildInput()).Shortage.FindVictims(func(victims []*state.PodAllocation) bool {
				return tc.protectedPod == "" || !strings.Contains(formatNames(victims), tc.protectedPod)
			})

			fixture.RequireNoError(t, fixture.CheckValue("victims", formatNames(victims), tc.expectedVictims))
			for _, selected := range victims {
				node.exitingPods.Insert(selected.PodUID)
			}
			plan := Decide(node.buildInput())
			fixture.RequireNoError(t,
				fixture.CheckValue("reservation against the victims", plan.IsAwaitingCapacity("main"), len(victims) > 0))
		})
	}
}
