package trace

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

const (
	// MilliGPUPerCard is the size of one card in the trace's unit.
	MilliGPUPerCard = 1000
	// mebibytesPerMilliGPU converts the trace's unit to VRAM.
	mebibytesPerMilliGPU = 10
	// cardMebibytes includes the default reserve of 256Mi, so that budgets can use exactly MilliGPUPerCard.
	cardMebibytes = MilliGPUPerCard*mebibytesPerMilliGPU + 256
)

// Node is a row of the trace's node list.
type Node struct {
	MilliCPU  int
	MemoryMi  int
	CardCount int
	Model     string
	// LinkGroupSize is the size of the node's NVLink groups, or 0. The trace has no topology, so ReadNodes leaves it 0.
	LinkGroupSize int
}

// ReadNodes returns one in every sampleInterval GPU nodes of the trace, shuffled with seed.
func ReadNodes(t testing.TB, sampleInterval int, seed uint64) []Node {
	t.Helper()
	var nodes []Node
	for i, row := range readCSV(t, "openb_node_list_gpu_node.csv") {
		if i%sampleInterval != 0 {
			continue
		}
		nodes = append(nodes, Node{
			MilliCPU:  row.parseInt(t, "cpu_milli"),
			MemoryMi:  row.parseInt(t, "memory_mib"),
			CardCount: row.parseInt(t, "gpu"),
			Model:     row["model"],
		})
	}
	rand.New(rand.NewPCG(seed, 1)).Shuffle(len(nodes), func(i, j int) {
		nodes[i], nodes[j] = nodes[j], nodes[i]
	})
	return nodes
}

// SumMilliGPU returns the total GPU capacity of nodes.
func SumMilliGPU(nodes []Node) int {
	total := 0
	for _, node := range nodes {
		total += node.CardCount * MilliGPUPerCard
	}
	return total
}

// FormatFleet returns a fleet file for nodes. The node names sort in the order of the slice.
func FormatFleet(nodes []Node) string {
	var fleetYAML strings.Builder
	fleetYAML.WriteString("nodes:\n")
	for i, node := range nodes {
		cardEntry := fmt.Sprintf("model: %s, count: %d, vram: %dMi", node.Model, node.CardCount, cardMebibytes)
		if node.LinkGroupSize > 0 {
			cardEntry += fmt.Sprintf(", linkGroupSize: %d", node.LinkGroupSize)
		}
		fmt.Fprintf(&fleetYAML, "- {name: n%04d, cpu: %dm, memory: %dMi, cards: [{%s}]}\n", i, node.MilliCPU, node.MemoryMi, cardEntry)
	}
	return fleetYAML.String()
}
