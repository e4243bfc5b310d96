package preemption_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/servers"
)

// TestVictimsForAnInterconnectMatchBruteForce requires the fewest victims that free three linked cards, for every set of
// free cards. The tenant of card 0 is not preemptible, and so is that of card 1 in the second case.
func TestVictimsForAnInterconnectMatchBruteForce(t *testing.T) {
	const cardCount = 3
	server := servers.Find(t, "mi210")
	cards := fleet.NewGPUCards(server.NewNodes(t, 1))
	podRequest, err := request.Parse(fixture.NewPod("pod", fmt.Sprint("gpu=", cardCount), fixture.WithInterconnect("nvlink")))
	fixture.RequireNoError(t, err)
	search := preemption.VictimSearch{
		Request:     podRequest,
		CanEvict:    func(tenant *state.PodAllocation) bool { return tenant.Preemptible },
		SearchLimit: fit.NewSearchLimit(),
	}
	for _, protectedCards := range []topology.CardSet{0b01, 0b11} {
		for freeCards := range server.GetAllCards() + 1 {
			expectedCount := cardCount
			for _, set := range servers.ListSubsets(freeCards|server.GetAllCards()&^protectedCards, cardCount) {
				if server.ComputeLevel(set) == topology.LevelNVLink {
					expectedCount = min(expectedCount, (set &^ freeCards).Count())
				}
			}
			var tenants []corev1.Pod
			for cardIndex := range cards {
				marker := fixture.WithAnnotation(v1alpha1.AnnotationPreemptible, fmt.Sprint(!protectedCards.Has(cardIndex)))
				if !freeCards.Has(cardIndex) {
					tenants = append(tenants, *fixture.NewWholeCardTenant(t, fmt.Sprint("tenant-", cardIndex), &cards[cardIndex], marker))
				}
			}
			node := state.NewFromObjects(nil, cards, tenants).Node(cards[0].Spec.NodeName)

			victims, found := search.FindVictims(node)

			_, fits := fit.FindPlan(preemption.Candidate{Node: node, Victims: victims}.NodeWithoutVictims(), podRequest)
			if !found || !fits || len(victims) != expectedCount {
				t.Fatalf("With free cards %08b the search returned %d victims (found: %t, fits: %t), expected %d",
					freeCards, len(victims), found, fits, expectedCount)
			}
		}
	}
}
