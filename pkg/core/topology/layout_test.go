package topology_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/test/servers"
)

func newServerLayout(server servers.Server) topology.Layout {
	var cards []v1alpha1.Topology
	for cardIndex := range server.CardCount {
		cards = append(cards, server.BuildTopology(cardIndex))
	}
	return topology.NewLayout(cards)
}

func TestNewLayout(t *testing.T) {
	node0, node1 := new(int32(0)), new(int32(1))
	testCases := map[string]struct {
		cards    []v1alpha1.Topology
		expected topology.Layout
	}{
		"no cards":            {},
		"unknown connections": {cards: make([]v1alpha1.Topology, 4)},
		"one link group hides the PCIe hierarchy": {
			cards: []v1alpha1.Topology{
				{LinkGroup: "a", NUMANode: node0}, {LinkGroup: "a", NUMANode: node0}, {LinkGroup: "a", NUMANode: node1},
			},
			expected: topology.Layout{BaseLevel: topology.LevelNVLink},
		},
		"group within a better one is omitted": {
			cards: []v1alpha1.Topology{
				{LinkGroup: "a", PCIeSwitch: "s", NUMANode: node0}, {LinkGroup: "a", PCIeSwitch: "s", NUMANode: node0}, {NUMANode: node0},
			},
			expected: topology.Layout{BaseLevel: topology.LevelNUMA, Groups: []topology.Group{{Level: topology.LevelNVLink, Cards: 0b011}}},
		},
		"link group crosses NUMA nodes": {
			cards: []v1alpha1.Topology{{NUMANode: node0}, {LinkGroup: "a", NUMANode: node0}, {LinkGroup: "a", NUMANode: node1}},
			expected: topology.Layout{
				Groups: []topology.Group{{Level: topology.LevelNVLink, Cards: 0b110}, {Level: topology.LevelNUMA, Cards: 0b011}},
			},
		},
		"virtual root complex spans NUMA nodes": {
			cards: []v1alpha1.Topology{{PCIeRoot: "r", NUMANode: node0}, {PCIeRoot: "r", NUMANode: node1}},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expected, topology.NewLayout(testCase.cards)); diff != "" {
				t.Errorf("Unexpected layout (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestComputeLevelEqualsTheWorstPair(t *testing.T) {
	for _, server := range servers.List() {
		t.Run(server.Name, func(t *testing.T) {
			layout := newServerLayout(server)
			published := server.WithoutLinksBetweenGroups()
			for cardCount := 2; cardCount <= server.CardCount; cardCount++ {
				for _, cards := range servers.ListSubsets(server.GetAllCards(), cardCount) {
					if actual, expected := layout.ComputeLevel(cards), published.ComputeLevel(cards); actual != expected {
						t.Fatalf("The level of cards %08b is %s, expected %s", cards, actual, expected)
					}
				}
			}
		})
	}
}

func TestParseRequirement(t *testing.T) {
	expectedLevels := map[string]topology.Level{
		"nvlink":      topology.LevelNVLink,
		"pcie-switch": topology.LevelPCIeSwitch,
		"numa":        topology.LevelNUMA,
		"NVLink":      topology.LevelSystem,
		"pcie-root":   topology.LevelSystem,
		"":            topology.LevelSystem,
	}
	for value, expected := range expectedLevels {
		level, isValid := topology.ParseRequirement(value)
		if level != expected || isValid != (expected != topology.LevelSystem) {
			t.Errorf("ParseRequirement(%q) returned (%s, %t), expected level %s", value, level, isValid, expected)
		}
	}
}
