package servers

import (
	"fmt"

	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/test/fixture"
)

// NewNodes returns nodeCount nodes with the server's topology, named after the server. Every card is an h100-80gb.
func (s *Server) NewNodes(t fixture.TestingT, nodeCount int) []fleet.Node {
	t.Helper()
	nodes := fixture.ParseFleet(t,
		fmt.Sprintf("nodes: [{name: %s, count: %d, cards: [{model: h100-80gb, count: %d}]}]", s.Name, nodeCount, s.CardCount))
	for _, node := range nodes {
		for cardIndex := range node.Cards {
			node.Cards[cardIndex].Topology = s.BuildTopology(cardIndex)
		}
	}
	return nodes
}

// Find returns the server that has this name.
func Find(t fixture.TestingT, name string) Server {
	t.Helper()
	for _, server := range List() {
		if server.Name == name {
			return server
		}
	}
	t.Fatalf("no server has the name %q", name)
	return Server{}
}
