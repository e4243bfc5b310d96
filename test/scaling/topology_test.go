package scaling

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/pkg/offline/simulate"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/servers"
	"github.com/berth-sh/berth/test/statefixture"
)

// BenchmarkTopology fills 90% of a cluster of DGX-1 servers with pods of 1, 2 and 4 cards, of which those with several
// cards require NVLink. Both the nodes and the pods grow with the size.
func BenchmarkTopology(b *testing.B) {
	runAtTwoSizes(b, "nodes", 500, func(b *testing.B, nodeCount int) func() {
		server := servers.Find(b, "dgx-1")
		objects := simulate.NewObjectsFromFleet(server.NewNodes(b, nodeCount))
		return func() {
			cluster := simulate.NewCluster(objects)
			freeCount := len(objects.Cards)
			for index := 0; freeCount > len(objects.Cards)/10; index++ {
				cardCount := 1 << (index % 3)
				pod := NewPod(fmt.Sprint("pod-", index), fmt.Sprint("gpu=", cardCount), WithInterconnect("nvlink"))
				if cluster.SchedulePod(pod, statefixture.ParseRequest(b, pod)) == nil {
					b.Fatalf("pod %d does not fit, although %d cards are free", index, freeCount)
				}
				freeCount -= cardCount
			}
		}
	})
}
