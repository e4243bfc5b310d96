package simulate

import (
	"math/rand/v2"
	"slices"
	"sort"
)

// ArrivalProcess generates tasks with Poisson arrivals and exponential lifetimes. Its unit of time is the mean lifetime.
type ArrivalProcess[Task any] struct {
	// SampleTask returns the next task.
	SampleTask func(*rand.Rand) Task
	// Population is the mean number of tasks that would be present if none were rejected. It equals the arrival rate.
	Population float64
	// WarmUpTime is the time until which no arrival is recorded.
	WarmUpTime float64
	EndTime    float64
}

// runningTask is a task that has been placed and has not ended.
type runningTask struct {
	endTime float64
	release func()
}

// Run passes each arriving task to placeTask, which returns the function that releases the task when it ends, or nil
// to reject the task permanently. After the warm-up, Run also passes each task to recordResult.
//
// The arrivals depend only on seed, and not on which tasks are rejected.
func (p ArrivalProcess[Task]) Run(
	seed uint64, placeTask func(Task) (release func()), recordResult func(task Task, isRejected bool),
) {
	// The second word of the generator's seed is arbitrary. Changing it changes every simulated result.
	const seedSuffix = 4
	random := rand.New(rand.NewPCG(seed, seedSuffix))
	// running is sorted by descending end time, so that the next task to end is the last element.
	var running []runningTask
	for now := 0.0; now < p.EndTime; now += random.ExpFloat64() / p.Population {
		for len(running) > 0 && running[len(running)-1].endTime < now {
			running[len(running)-1].release()
			running = running[:len(running)-1]
		}

		task := p.SampleTask(random)
		endTime := now + random.ExpFloat64()
		release := placeTask(task)
		if release != nil {
			index := sort.Search(len(running), func(i int) bool { return running[i].endTime < endTime })
			running = slices.Insert(running, index, runningTask{endTime: endTime, release: release})
		}
		if now > p.WarmUpTime {
			recordResult(task, release == nil)
		}
	}
}
