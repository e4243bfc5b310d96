package state_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// A reader that applies only the reported changes to its copy of Nodes must end with the same snapshots.
func TestReadNodeChangesReportsEveryChangedNode(t *testing.T) {
	const nameCount = 40
	const stepCount = 2000
	for _, readInterval := range []int{1, 7, 3 * nameCount} {
		t.Run(fmt.Sprint("read after ", readInterval, " changes"), func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 1))
			cluster := state.NewCluster()
			var cursor state.ChangeCursor
			var copiedNodes [nameCount]*state.NodeSnapshot
			reportedCount := 0
			for step := range stepCount {
				name := fmt.Sprint("node-", random.IntN(nameCount))
				if random.IntN(4) == 0 {
					cluster.RemoveNode(name)
				} else {
					cluster.SetNode(&corev1.Node{Name: name, Labels: map[string]string{"step": strconv.Itoa(step)}})
				}
				nodes := cluster.Nodes()
				if step%readInterval != 0 {
					continue
				}
				for _, nodeIndex := range cluster.ReadNodeChanges(&cursor) {
					copiedNodes[nodeIndex] = nodes[nodeIndex]
					reportedCount++
				}
				if !slices.Equal(copiedNodes[:len(nodes)], nodes) {
					t.Fatalf("the copy differs from Nodes at step %d", step)
				}
			}
			if maxCount := 3 * stepCount; reportedCount > maxCount {
				t.Errorf("%d nodes were reported for %d changes, expected at most %d", reportedCount, stepCount, maxCount)
			}
		})
	}
}
