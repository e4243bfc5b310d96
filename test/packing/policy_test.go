package packing

import (
	"flag"
	"math/rand/v2"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	. "github.com/berth-sh/berth/test/fixture"
)

//nolint:gochecknoglobals // Test flags must exist before the tests start.
var (
	firstSeed = flag.Uint64("first-seed", 42, "The first seed. Seeds below 42, and from 1,000 up, were used for tuning.")
	maxSeeds  = flag.Int("max-seeds", 1000, "The maximum number of seeds for each case.")
)

// policy places a task, and returns a function that removes it again. It returns nil if the task fits nowhere.
type policy[Task any] func(Task) (remove func())

// newBerthPolicy returns the scheduler's own engine, on the nodes in fleetYAML.
func newBerthPolicy[Task comparable](b *testing.B, fleetYAML string, newPod func(Task) *corev1.Pod) policy[Task] {
	return newBerthPolicyOn(b, newSimulatedCluster(b, fleetYAML), newPod)
}

func newSimulatedCluster(b *testing.B, fleetYAML string) *simulate.Cluster {
	return simulate.NewCluster(simulate.NewObjectsFromFleet(ParseFleet(b, fleetYAML)))
}

// newBerthPolicyOn returns the policy that places tasks in cluster.
func newBerthPolicyOn[Task comparable](b *testing.B, cluster *simulate.Cluster, newPod func(Task) *corev1.Pod) policy[Task] {
	type parsedTask struct {
		pod     *corev1.Pod
		request *request.Request
	}
	parsedTasks := map[Task]parsedTask{}
	podCount := 0
	return func(task Task) func() {
		parsed, ok := parsedTasks[task]
		if !ok {
			pod := newPod(task)
			podRequest, err := request.ParseOrEmpty(pod)
			RequireNoError(b, err)
			parsed = parsedTask{pod: pod, request: podRequest}
			parsedTasks[task] = parsed
		}
		podCount++
		uid := types.UID(strconv.Itoa(podCount))
		parsed.pod.UID = uid
		allocation := cluster.SchedulePod(parsed.pod, parsed.request)
		if allocation == nil {
			return nil
		}
		return func() {
			cluster.RemovePod(uid)
		}
	}
}

// steadyLoad is a stream of tasks that arrive and finish at random. Times are multiples of the mean task duration.
type steadyLoad[Task any] struct {
	// tasks are sampled uniformly.
	tasks   []Task
	getSize func(Task) int
	// offeredSize is the mean total size of the running tasks if none were rejected.
	offeredSize float64
	warmUpTime  float64
	endTime     float64
}

// measureRejectedPercent returns the percentage of the requested size that a policy rejects after the warm-up.
func (l steadyLoad[Task]) measureRejectedPercent(place policy[Task], seed uint64) float64 {
	return l.measureRejectedPercentWith(place, seed, func() {})
}

// measureRejectedPercentWith is measureRejectedPercent, and calls onArrival for each task after the warm-up.
func (l steadyLoad[Task]) measureRejectedPercentWith(place policy[Task], seed uint64, onArrival func()) float64 {
	totalSize := 0
	for _, task := range l.tasks {
		totalSize += l.getSize(task)
	}
	arrivals := simulate.ArrivalProcess[Task]{
		SampleTask: func(random *rand.Rand) Task {
			return l.tasks[random.IntN(len(l.tasks))]
		},
		Population: l.offeredSize * float64(len(l.tasks)) / float64(totalSize),
		WarmUpTime: l.warmUpTime,
		EndTime:    l.endTime,
	}
	var requestedSize, rejectedSize int
	arrivals.Run(seed, place, func(task Task, isRejected bool) {
		onArrival()
		requestedSize += l.getSize(task)
		if isRejected {
			rejectedSize += l.getSize(task)
		}
	})
	return 100 * float64(rejectedSize) / float64(requestedSize)
}

// reportMeans calls measure for up to seedCount seeds. measure returns a percentage for each policy name, and the mean
// of each is reported as the metric "<policy name>-%".
func reportMeans(b *testing.B, seedCount int, measure func(seed uint64) map[string]float64) {
	seedCount = min(seedCount, *maxSeeds)
	means := map[string]float64{}
	for i := range seedCount {
		for policyName, percent := range measure(*firstSeed + uint64(i)) {
			means[policyName] += percent / float64(seedCount)
		}
	}
	b.ReportMetric(0, "ns/op")
	for policyName, mean := range means {
		b.ReportMetric(mean, policyName+"-%")
	}
}
