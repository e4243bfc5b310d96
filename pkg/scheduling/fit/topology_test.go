package fit_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/servers"
)

// newServerNode returns a node of server on which each card that is not in freeCards has a tenant.
func newServerNode(t *testing.T, server servers.Server, freeCards topology.CardSet) *state.NodeSnapshot {
	t.Helper()
	cards := fleet.NewGPUCards(server.NewNodes(t, 1))
	var tenants []corev1.Pod
	for cardIndex := range cards {
		if !freeCards.Has(cardIndex) {
			tenants = append(tenants, *fixture.NewWholeCardTenant(t, fmt.Sprint("tenant-", cardIndex), &cards[cardIndex]))
		}
	}
	return state.NewFromObjects(nil, cards, tenants).Node(cards[0].Spec.NodeName)
}

func collectCards(node *state.NodeSnapshot, plan fit.Plan, container string) topology.CardSet {
	var cards topology.CardSet
	for _, planned := range plan.Grants {
		if planned.Container == container {
			cards = cards.With(node.FindCardIndex(planned.Card))
		}
	}
	return cards
}

// TestPlanMatchesBruteForce covers every set of free cards, card count and required level on each server.
func TestPlanMatchesBruteForce(t *testing.T) {
	for _, server := range servers.List() {
		t.Run(server.Name, func(t *testing.T) {
			t.Parallel()
			for freeCards := range server.GetAllCards() + 1 {
				node := newServerNode(t, server, freeCards)
				for cardCount := 2; cardCount <= freeCards.Count(); cardCount++ {
					requireBestSet(t, server, node, freeCards, fmt.Sprintf("gpu=%d", cardCount), cardCount)
					requireBestSet(t, server, node, freeCards, fmt.Sprintf("vram=80Gi cards=%d", cardCount), cardCount)
				}
			}
		})
	}
}

func requireBestSet(t *testing.T, server servers.Server, node *state.NodeSnapshot, freeCards topology.CardSet, limits string, cardCount int) {
	t.Helper()
	published := server.WithoutLinksBetweenGroups()
	bestLevel := published.FindBestLevel(freeCards, cardCount)
	if cardCount > 2 && bestLevel != server.FindBestLevel(freeCards, cardCount) {
		t.Fatalf("The links between groups change the best level of %d cards among %08b", cardCount, freeCards)
	}
	podRequest := parseRequest(t, fixture.NewPod("pod", limits))
	for _, requiredLevel := range append(topology.ListRequirableLevels(), topology.LevelSystem) {
		// The zero limit allows no backtracking.
		plan, outcome := new(fit.SearchLimit).FindPlan(node, podRequest.WithInterconnect(requiredLevel))
		if requiredLevel > bestLevel {
			if outcome != fit.NoFit {
				t.Fatalf("%s with level %s on free cards %08b has outcome %d, expected NoFit", limits, requiredLevel, freeCards, outcome)
			}
			continue
		}
		cards := collectCards(node, plan, "main")
		if cards.Count() != cardCount || !freeCards.HasAll(cards) || published.ComputeLevel(cards) != bestLevel {
			t.Fatalf("%s with level %s on free cards %08b got cards %08b, expected level %s", limits, requiredLevel, freeCards, cards, bestLevel)
		}
	}
}

// TestTwoContainersMatchBruteForce requires a plan whenever disjoint sets of the required level exist.
func TestTwoContainersMatchBruteForce(t *testing.T) {
	server := servers.Find(t, "mi210")
	pod := fixture.NewPod("pod", "gpu=2", fixture.WithContainer("second", "gpu=3"), fixture.WithInterconnect("nvlink"))
	podRequest := parseRequest(t, pod)
	isLinked := func(cards topology.CardSet) bool { return server.ComputeLevel(cards) == topology.LevelNVLink }
	for freeCards := range server.GetAllCards() + 1 {
		expectedFit := false
		for _, first := range servers.ListSubsets(freeCards, 2) {
			if isLinked(first) && server.FindBestLevel(freeCards&^first, 3) == topology.LevelNVLink {
				expectedFit = true
			}
		}
		node := newServerNode(t, server, freeCards)

		plan, fits := fit.FindPlan(node, podRequest)

		if fits != expectedFit || !isLinked(collectCards(node, plan, "main")) || !isLinked(collectCards(node, plan, "second")) {
			t.Fatalf("On free cards %08b the plan is %+v, expected a fit: %t", freeCards, plan.Grants, expectedFit)
		}
	}
}

func TestCardChoiceOnServers(t *testing.T) {
	testCases := map[string]struct {
		server    string
		freeCards topology.CardSet
		pod       *corev1.Pod
		expected  topology.CardSet
	}{
		"single card goes to the broken pair": {
			server: "bridges", freeCards: 0b1011, pod: fixture.NewPod("pod", "gpu=1"), expected: 0b1000,
		},
		"shared budget goes to the broken pair": {
			server: "bridges", freeCards: 0b1011, pod: fixture.NewPod("pod", "vram=8Gi"), expected: 0b1000,
		},
		"single card goes to the fullest group": {
			server: "pcie", freeCards: 0b0001_0111, pod: fixture.NewPod("pod", "gpu=1"), expected: 0b0001_0000,
		},
		"two cards leave the empty group whole": {
			server: "mi210", freeCards: 0b1100_1111, pod: fixture.NewPod("pod", "gpu=2"), expected: 0b1100_0000,
		},
		"required level does not restrict a single card": {
			server: "rtx-5090", freeCards: 0b10, pod: fixture.NewPod("pod", "gpu=1", fixture.WithInterconnect("nvlink")), expected: 0b10,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := newServerNode(t, servers.Find(t, testCase.server), testCase.freeCards)
			plan, _ := fit.FindPlan(node, parseRequest(t, testCase.pod))
			fixture.RequireNoError(t, fixture.CheckValue("the cards", collectCards(node, plan, "main"), testCase.expected))
		})
	}
}

func TestCardSelectorAndPreference(t *testing.T) {
	const mixedCards = "rtx-4090, a100-40gb, h100-80gb"
	withPreference := func(selector string) fixture.PodOption {
		return fixture.WithAnnotation(v1alpha1.AnnotationCardPreference, selector)
	}
	testCases := map[string]struct {
		cards    string
		limits   string
		option   fixture.PodOption
		expected topology.CardSet
	}{
		"at least 40Gi": {
			cards: mixedCards, limits: "vram=1Gi", option: fixture.WithCardSelector("berth.sh/vram-gib>39"), expected: 0b010,
		},
		"range of compute capabilities": {
			cards: mixedCards, limits: "vram=1Gi", expected: 0b100,
			option: fixture.WithCardSelector("berth.sh/compute-capability>89,berth.sh/compute-capability<100"),
		},
		"preference overrides best fit": {
			cards: mixedCards, limits: "vram=1Gi", option: withPreference("berth.sh/model=h100-80gb"), expected: 0b100,
		},
		"preferred card is too small": {
			cards: mixedCards, limits: "vram=30Gi", option: withPreference("berth.sh/model=rtx-4090"), expected: 0b010,
		},
		"preference matches no card": {
			cards: mixedCards, limits: "vram=1Gi", option: withPreference("berth.sh/vendor=intel"), expected: 0b001,
		},
		"preferred card is in MIG mode": {
			cards: "rtx-4090, " + migH100, limits: "vram=1Gi", option: withPreference("berth.sh/model=h100-80gb"), expected: 0b10,
		},
		"preference overrides the interconnect": {
			cards:  "{model: a30, count: 2, linkGroupSize: 2}, {model: rtx-4090, count: 2}",
			limits: "gpu=2", option: withPreference("berth.sh/model=rtx-4090"), expected: 0b1100,
		},
		"linked cards among those that are preferred": {
			cards:  "rtx-4090, {model: a30, count: 2, linkGroupSize: 2}, {model: h100-80gb, count: 2, linkGroupSize: 2}",
			limits: "gpu=2", option: withPreference("berth.sh/model!=a30"), expected: 0b11000,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newSingleNodeCluster(t, testCase.cards)
			plan, _ := assumePod(t, cluster, fixture.NewPod("pod", testCase.limits, testCase.option))
			fixture.RequireNoError(t, fixture.CheckValue("the cards", collectCards(cluster.Node(nodeName), plan, "main"), testCase.expected))
		})
	}
}

// TestUniformNodeAddsNoAllocations compares a node whose cards are all linked with one whose topology is unknown.
func TestUniformNodeAddsNoAllocations(t *testing.T) {
	server := servers.Find(t, "dgx-a100")
	uniformNode := newServerNode(t, server, server.GetAllCards())
	unknownNode := newSingleNodeCluster(t, "{model: h100-80gb, count: 8}").Node(nodeName)
	for _, limits := range []string{"vram=8Gi", "gpu=4"} {
		podRequest := parseRequest(t, fixture.NewPod("pod", limits))
		searchLimit := fit.NewSearchLimit()
		countAllocations := func(node *state.NodeSnapshot) float64 {
			return testing.AllocsPerRun(10, func() { searchLimit.ComputeCost(node, podRequest) })
		}
		fixture.RequireNoError(t, fixture.CheckValue("allocations for "+limits, countAllocations(uniformNode), countAllocations(unknownNode)))
	}
}
