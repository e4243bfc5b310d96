package trace

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/test/fixture"
)

// installTraceFile makes a directory with one file the value of BERTH_TRACES.
func installTraceFile(t *testing.T, fileName, content string) {
	dir := t.TempDir()
	fixture.RequireNoError(t, os.WriteFile(filepath.Join(dir, fileName), []byte(content), 0o600))
	t.Setenv("BERTH_TRACES", dir)
}

func TestReadTasksWithoutModelColumn(t *testing.T) {
	installTraceFile(t, "openb_pod_list_small.csv", "name,cpu_milli,memory_mib,num_gpu,gpu_milli\npod-0,4000,1024,1,250\n")
	tasks := ReadTasks(t, "small")
	fixture.RequireNoError(t, fixture.CheckValue("count of tasks", len(tasks), 1))
	fixture.RequireNoError(t,
		fixture.CheckEqual(tasks[0], Task{MilliCPU: 4000, MemoryMi: 1024, CardCount: 1, MilliGPU: 250}))
}

func TestSampledNodesAreFormattedAsFleet(t *testing.T) {
	installTraceFile(t, "openb_node_list_gpu_node.csv",
		"cpu_milli,memory_mib,gpu,model\n64000,2048,2,P100\n96000,4096,8,G2\n")
	const expected = "nodes:\n- {name: n0000, cpu: 64000m, memory: 2048Mi, cards: [{model: P100, count: 2, vram: 10256Mi}]}\n"
	fixture.RequireNoError(t, fixture.CheckEqual(FormatFleet(ReadNodes(t, 2, 1)), expected))
}

func TestGenerateArrivalsStopsAtCapacity(t *testing.T) {
	tasks := []Task{{CardCount: 1, MilliGPU: 500}, {CardCount: 2, MilliGPU: 250}}
	cases := map[string]struct {
		capacityMilliGPU int
		expectedCount    int
	}{
		"first task reaches the capacity": {capacityMilliGPU: 500, expectedCount: 1},
		"last task exceeds the capacity":  {capacityMilliGPU: 501, expectedCount: 2},
		"tasks have to be sampled again":  {capacityMilliGPU: 2500, expectedCount: 5},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			arrivals := GenerateArrivals(tasks, tc.capacityMilliGPU, 1)
			fixture.RequireNoError(t,
				fixture.CheckValue("count of arrivals", len(arrivals), tc.expectedCount),
				fixture.CheckValue("first arrival", arrivals[0], tasks[0]),
			)
		})
	}
}
