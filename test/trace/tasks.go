package trace

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/fixture"
)

// Task is a row of one of the trace's pod lists.
type Task struct {
	MilliCPU  int
	MemoryMi  int
	CardCount int
	// MilliGPU is the task's share of each of its cards.
	MilliGPU int
	// Models lists the acceptable card models, separated by "|". If it is empty, any model is acceptable.
	Models string
}

// TotalMilliGPU returns the task's request over all of its cards.
func (t Task) TotalMilliGPU() int {
	return t.CardCount * t.MilliGPU
}

// AllowsModel reports whether the task may use cards of model.
func (t Task) AllowsModel(model string) bool {
	return t.Models == "" || slices.Contains(strings.Split(t.Models, "|"), model)
}

// NewPod returns a pod that makes the task's request to Berth.
func (t Task) NewPod(name string) *corev1.Pod {
	limits := fmt.Sprintf("cpu=%dm memory=%dMi", t.MilliCPU, t.MemoryMi)
	if t.MilliGPU == MilliGPUPerCard {
		limits += fmt.Sprintf(" gpu=%d", t.CardCount)
	} else if t.CardCount > 0 {
		limits += fmt.Sprintf(" vram=%dMi", t.MilliGPU*mebibytesPerMilliGPU)
	}
	if t.Models == "" {
		return fixture.NewPod(name, limits)
	}
	selector := fmt.Sprintf("%s in (%s)", v1alpha1.LabelModel, strings.ReplaceAll(t.Models, "|", ","))
	return fixture.NewPod(name, limits, fixture.WithCardSelector(selector))
}

// ReadTasks returns the tasks of a pod list, such as "default", in the order of the file.
func ReadTasks(t testing.TB, listName string) []Task {
	t.Helper()
	var tasks []Task
	for _, row := range readCSV(t, "openb_pod_list_"+listName+".csv") {
		tasks = append(tasks, Task{
			MilliCPU:  row.parseInt(t, "cpu_milli"),
			MemoryMi:  row.parseInt(t, "memory_mib"),
			CardCount: row.parseInt(t, "num_gpu"),
			MilliGPU:  row.parseInt(t, "gpu_milli"),
			Models:    row["gpu_spec"],
		})
	}
	return tasks
}

// ShuffleTasks returns a copy of tasks, shuffled with seed.
func ShuffleTasks(tasks []Task, seed uint64) []Task {
	shuffled := slices.Clone(tasks)
	rand.New(rand.NewPCG(seed, 2)).Shuffle(len(shuffled), func(i, j int) {
		shuffled[i], shuffled[j] = shuffled[j], shuffled[i]
	})
	return shuffled
}

// GenerateArrivals returns tasks in order, followed by random samples of them, until the total request reaches
// capacityMilliGPU.
func GenerateArrivals(tasks []Task, capacityMilliGPU int, seed uint64) []Task {
	random := rand.New(rand.NewPCG(seed, 3))
	var arrivals []Task
	requestedMilliGPU := 0
	for requestedMilliGPU < capacityMilliGPU {
		index := len(arrivals)
		if index >= len(tasks) {
			index = random.IntN(len(tasks))
		}
		arrivals = append(arrivals, tasks[index])
		requestedMilliGPU += tasks[index].TotalMilliGPU()
	}
	return arrivals
}
