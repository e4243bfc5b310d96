package benchmark

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// BenchmarkShapes measures backlogs in which nearly every pod has a request of its own, on nodes of eight H100s. Each
// group of cases begins with the plain backlog, for comparison.
func BenchmarkShapes(b *testing.B) {
	for _, nodeCount := range []int{500, 5000} {
		b.Run(strconv.Itoa(nodeCount), func(b *testing.B) {
			b.Run("shared", func(b *testing.B) {
				benchmarkSharedShapes(b, startH100Env(b, nodeCount, false))
			})
			b.Run("MIG", func(b *testing.B) {
				env := startH100Env(b, nodeCount, true)
				berth := newBerthScheduler()
				env.compareSchedulers(b, "plain", benchmarkCase{backlog: sampleMIGProfiles(3000)}, berth)
				env.compareSchedulers(b, "distinct", benchmarkCase{backlog: sampleDistinctBudgets(3000, 1, 39)}, berth)
				env.compareSchedulers(b, "four-containers", benchmarkCase{backlog: sampleDistinctBudgets(3000, 4, 19)}, berth)
			})
		})
	}
}

func benchmarkSharedShapes(b *testing.B, env *testEnv) {
	compare := func(name string, load benchmarkCase) {
		env.compareSchedulers(b, name, load, newBerthScheduler(), newExtendedResourceScheduler())
	}
	compare("plain", benchmarkCase{backlog: sampleBudgets(3000)})
	compare("distinct", benchmarkCase{backlog: sampleDistinctBudgets(3000, 1, 39)})
	compare("four-containers", benchmarkCase{backlog: sampleDistinctBudgets(3000, 4, 19)})

	// The tenants remain after their first use. These backlogs fit into the free VRAM of 500 nodes.
	getTenants := sync.OnceValue(env.storeTenants)
	compare("full-plain", benchmarkCase{backlog: sampleBudgets(1500), getTenants: getTenants})
	compare("full-distinct", benchmarkCase{backlog: sampleDistinctBudgets(1500, 1, 19), getTenants: getTenants})
	compare("full-four-containers", benchmarkCase{backlog: sampleDistinctBudgets(1000, 4, 9), getTenants: getTenants})
}

// sampleDistinctBudgets returns the requests of podCount pods, whose containers each have a random budget from 1Gi to
// maxGi in steps of 1Mi. The seed is fixed.
func sampleDistinctBudgets(podCount, containerCount, maxGi int) []gpuRequest {
	random := rand.New(rand.NewPCG(3, 3))
	requests := make([]gpuRequest, podCount)
	for i := range requests {
		budgets := make([]string, containerCount)
		for containerIndex := range budgets {
			budgets[containerIndex] = fmt.Sprintf("%dMi", 1024+random.IntN((maxGi-1)*1024))
		}
		requests[i] = gpuRequest(strings.Join(budgets, " "))
	}
	return requests
}
