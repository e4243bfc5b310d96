package state_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestBorrowedVRAM(t *testing.T) {
	burstable := grant.Grant{Card: cardName, VRAM: size.Gi, BurstLimit: 8 * size.Gi}
	burstableInit := burstable
	burstableInit.Role = grant.RoleInit
	fixed := grant.Grant{Container: "fixed", Card: cardName, VRAM: 4 * size.Gi}
	testCases := map[string]struct {
		grants []grant.Grant
		// usage is that of the container "main".
		usage            string
		expectedBorrowed size.Bytes
		expectedCharged  size.Bytes
	}{
		"below the minimum": {grants: []grant.Grant{burstable}, usage: "512Mi", expectedCharged: size.Gi},
		"within the limit":  {grants: []grant.Grant{burstable}, usage: "5Gi", expectedBorrowed: 4 * size.Gi, expectedCharged: 5 * size.Gi},
		"above the limit":   {grants: []grant.Grant{burstable}, usage: "9Gi", expectedBorrowed: 7 * size.Gi, expectedCharged: 9 * size.Gi},
		"beside an idle fixed container": {
			grants:           []grant.Grant{burstable, fixed},
			usage:            "5Gi",
			expectedBorrowed: 4 * size.Gi,
			expectedCharged:  9 * size.Gi,
		},
		"init container reuses the budget of the app container": {
			grants:           []grant.Grant{burstableInit, fixed},
			usage:            "5Gi",
			expectedBorrowed: size.Gi,
			expectedCharged:  5 * size.Gi,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewBoundPod(t, "llm", nodeName, testCase.grants...)
			cluster := newCluster(t)
			cluster.SetPod(pod)
			cluster.SetCard(fixture.ReportUsage(&fixture.NewCards(t, sixteenGiCard)[0], pod, "main", testCase.usage))

			card := getCard(cluster)

			fixture.RequireNoError(t,
				fixture.CheckValue("BorrowedVRAM", card.BorrowedVRAM, testCase.expectedBorrowed),
				fixture.CheckValue("ChargedVRAM", card.ChargedVRAM, testCase.expectedCharged),
			)
		})
	}
}

// ViewFor runs for every node in a scheduling cycle.
func TestViewOfNodeWithBorrowerIsCacheableAndAllocatesNothing(t *testing.T) {
	pod := fixture.NewBoundPod(t, "llm", nodeName, grant.Grant{Card: cardName, VRAM: size.Gi, BurstLimit: 8 * size.Gi})
	cluster := newCluster(t)
	cluster.SetPod(pod)
	cluster.SetCard(fixture.ReportUsage(&fixture.NewCards(t, sixteenGiCard)[0], pod, "main", "5Gi"))
	node := cluster.Node(nodeName)

	var equalView, higherView *state.NodeSnapshot
	allocationCount := testing.AllocsPerRun(10, func() {
		equalView = node.ViewFor(state.PendingPod{})
		higherView = node.ViewFor(state.PendingPod{Priority: 1})
	})

	fixture.RequireNoError(t,
		fixture.CheckValue("heap allocations", allocationCount, 0),
		fixture.CheckValue("view at equal priority is the node", equalView == node, true),
		fixture.CheckValue("view at higher priority has a later generation", higherView.Generation > node.Generation, true),
		fixture.CheckValue("ChargedVRAM at higher priority", higherView.Cards[0].ChargedVRAM, size.Gi),
	)
}
