package packing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/servers"
)

// cardAssignment is the cards of one pod.
type cardAssignment struct {
	nodeIndex int
	cards     topology.CardSet
	// release is nil if the policy keeps no state of its own.
	release func()
}

// cardPolicy assigns cardCount whole cards, given the free cards of each node.
type cardPolicy func(freeCards []topology.CardSet, cardCount int) (assignment cardAssignment, fits bool)

// topologyResult has the percentages of one run.
type topologyResult struct {
	// badlyConnected is the share of the placed multi-card pods whose worst pair is below the best of an empty server.
	badlyConnected float64
	// freeNodes is the mean share of the nodes that have no pod.
	freeNodes float64
	// rejected is the share of the requested cards that were not granted.
	rejected float64
}

// newBerthCardPolicy returns the scheduler's own engine.
func newBerthCardPolicy(t testing.TB, nodes []fleet.Node) cardPolicy {
	objects := simulate.NewObjectsFromFleet(nodes)
	cardIndexes := map[string]int{}
	for index, card := range objects.Cards {
		cardIndexes[card.Name] = index
	}
	cardsPerNode := len(nodes[0].Cards)
	cluster := simulate.NewCluster(objects)
	podCount := 0
	return func(_ []topology.CardSet, cardCount int) (cardAssignment, bool) {
		podCount++
		pod := NewPod(strconv.Itoa(podCount), fmt.Sprint("gpu=", cardCount))
		podRequest, err := request.Parse(pod)
		RequireNoError(t, err)
		allocation := cluster.SchedulePod(pod, podRequest)
		if allocation == nil {
			return cardAssignment{}, false
		}
		assignment := cardAssignment{release: func() { cluster.RemovePod(types.UID(pod.Name)) }}
		for _, granted := range allocation.Grants {
			assignment.nodeIndex = cardIndexes[granted.Card] / cardsPerNode
			assignment.cards = assignment.cards.With(cardIndexes[granted.Card] % cardsPerNode)
		}
		return assignment, true
	}
}

// measureTopology runs pods of 1, 2, 4 and 8 cards on nodeCount servers. load is the mean fraction of the cards that
// would be in use if no pod were rejected.
func measureTopology(server servers.Server, nodeCount int, load float64, assign cardPolicy, seed uint64) topologyResult {
	cardCounts := slices.DeleteFunc([]int{1, 1, 1, 1, 2, 2, 2, 4, 4, 8}, func(count int) bool { return count > server.CardCount })
	totalCardCount := 0
	bestLevels := map[int]topology.Level{}
	for _, cardCount := range cardCounts {
		totalCardCount += cardCount
		bestLevels[cardCount] = server.FindBestLevel(server.GetAllCards(), cardCount)
	}
	arrivals := simulate.ArrivalProcess[int]{
		SampleTask: func(random *rand.Rand) int { return cardCounts[random.IntN(len(cardCounts))] },
		Population: load * float64(nodeCount*server.CardCount*len(cardCounts)) / float64(totalCardCount),
		WarmUpTime: 5,
		EndTime:    35,
	}

	freeCards := slices.Repeat([]topology.CardSet{server.GetAllCards()}, nodeCount)
	var lastCards topology.CardSet
	placePod := func(cardCount int) func() {
		assignment, fits := assign(freeCards, cardCount)
		if !fits {
			return nil
		}
		lastCards = assignment.cards
		freeCards[assignment.nodeIndex] &^= assignment.cards
		return func() {
			freeCards[assignment.nodeIndex] |= assignment.cards
			if assignment.release != nil {
				assignment.release()
			}
		}
	}
	var badlyConnected, freeNodes, rejected ratio
	arrivals.Run(seed, placePod, func(cardCount int, isRejected bool) {
		rejected.add(isRejected, cardCount)
		if !isRejected && cardCount > 1 {
			badlyConnected.add(server.ComputeLevel(lastCards) < bestLevels[cardCount], 1)
		}
		for _, cards := range freeCards {
			freeNodes.add(cards == server.GetAllCards(), 1)
		}
	})
	return topologyResult{badlyConnected: badlyConnected.toPercent(), freeNodes: freeNodes.toPercent(), rejected: rejected.toPercent()}
}

// ratio is the weighted share of the observations for which a condition holds.
type ratio struct {
	matchingWeight int
	totalWeight    int
}

func (r *ratio) add(isMatch bool, weight int) {
	r.totalWeight += weight
	if isMatch {
		r.matchingWeight += weight
	}
}

func (r *ratio) toPercent() float64 {
	return 100 * float64(r.matchingWeight) / float64(r.totalWeight)
}

// compareTopologyPolicies returns the result of each policy on a cluster of 256 cards.
func compareTopologyPolicies(t testing.TB, server servers.Server, load float64, seed uint64) map[string]topologyResult {
	const clusterCardCount = 256
	nodeCount := clusterCardCount / server.CardCount
	policies := map[string]cardPolicy{
		"berth":                  newBerthCardPolicy(t, server.NewNodes(t, nodeCount)),
		"gpuallocator":           newFullestNodePolicy(server, selectByGPUAllocatorRule),
		"koordinator":            newFullestNodePolicy(server, selectByKoordinatorRule),
		"koordinator-restricted": newRestrictedPartitionPolicy(server),
	}
	results := map[string]topologyResult{}
	for name, assign := range policies {
		results[name] = measureTopology(server, nodeCount, load, assign, seed)
	}
	return results
}

// BenchmarkTopology compares Berth with the rules of go-gpuallocator and Koordinator, on each server whose pairs of cards
// are not all alike.
func BenchmarkTopology(b *testing.B) {
	const seedCount = 10
	for _, loadPercent := range []int{70, 90} {
		for _, serverName := range []string{"dgx-1", "bridges", "pcie", "mi210"} {
			b.Run(fmt.Sprintf("load-%d/%s", loadPercent, serverName), func(b *testing.B) {
				reportMeans(b, seedCount, func(seed uint64) map[string]float64 {
					percents := map[string]float64{}
					for name, result := range compareTopologyPolicies(b, servers.Find(b, serverName), float64(loadPercent)/100, seed) {
						percents[name+"-badly-connected"] = result.badlyConnected
						percents[name+"-free-nodes"] = result.freeNodes
						percents[name+"-rejected"] = result.rejected
					}
					return percents
				})
			})
		}
	}
}

func TestBerthHalvesTheBadlyConnectedPods(t *testing.T) {
	const load = 0.9
	results := compareTopologyPolicies(t, servers.Find(t, "pcie"), load, *firstSeed)
	bestPeerPercent := min(results["gpuallocator"].badlyConnected, results["koordinator"].badlyConnected)
	if bestPeerPercent == 0 || results["berth"].badlyConnected > bestPeerPercent/2 {
		t.Errorf("Berth should have at most half of the better peer's badly connected pods: %+v", results)
	}
}
