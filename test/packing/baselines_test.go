package packing

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/berth-sh/berth/test/trace"
)

const maxCardsPerNode = 8

// freeResources is the state of a node for the baseline policies. It is comparable, so that it can key a cache.
type freeResources struct {
	model    string
	milliCPU int
	memoryMi int
	// milliGPU has one element for each card.
	milliGPU [maxCardsPerNode]int
}

// allocate returns what remains after task takes the first cards that fit from index firstCard on, and whether the
// task fits at all.
func (r freeResources) allocate(task trace.Task, firstCard int) (remaining freeResources, fits bool) {
	remaining = r
	remaining.milliCPU -= task.MilliCPU
	remaining.memoryMi -= task.MemoryMi
	missingCardCount := task.CardCount
	for i := firstCard; i < maxCardsPerNode && missingCardCount > 0; i++ {
		if remaining.milliGPU[i] >= task.MilliGPU {
			remaining.milliGPU[i] -= task.MilliGPU
			missingCardCount--
		}
	}
	fits = missingCardCount == 0 && remaining.milliCPU >= 0 && remaining.memoryMi >= 0 && task.AllowsModel(r.model)
	return remaining, fits
}

// infeasibleScore is lower than the score of any placement that fits.
const infeasibleScore = -1

// scoreFunc places a task on a node. It returns the node's remaining resources, and a score where higher is better.
type scoreFunc func(free freeResources, task trace.Task) (remaining freeResources, score int)

// scoredPlacement is the result of a scoreFunc. It stays valid while the node's resources equal free.
type scoredPlacement struct {
	free      freeResources
	remaining freeResources
	score     int
}

// listFreeResources returns the state of traceNodes without any task.
func listFreeResources(traceNodes []trace.Node) []freeResources {
	nodes := make([]freeResources, len(traceNodes))
	for i, node := range traceNodes {
		nodes[i] = freeResources{model: node.Model, milliCPU: node.MilliCPU, memoryMi: node.MemoryMi}
		for card := range node.CardCount {
			nodes[i].milliGPU[card] = trace.MilliGPUPerCard
		}
	}
	return nodes
}

// newGreedyPolicy returns a policy that places each task on the first node with the highest score. It modifies nodes.
func newGreedyPolicy(nodes []freeResources, score scoreFunc) policy[trace.Task] {
	// cache holds the placement of a task on each node. A node is scored again only if its resources have changed.
	cache := map[trace.Task][]scoredPlacement{}

	return func(task trace.Task) func() {
		if cache[task] == nil {
			cache[task] = make([]scoredPlacement, len(nodes))
		}
		placements := cache[task]
		bestIndex := 0
		for i := range nodes {
			if placements[i].free != nodes[i] {
				remaining, nodeScore := score(nodes[i], task)
				placements[i] = scoredPlacement{free: nodes[i], remaining: remaining, score: nodeScore}
			}
			if placements[i].score > placements[bestIndex].score {
				bestIndex = i
			}
		}
		best := placements[bestIndex]
		if best.score == infeasibleScore {
			return nil
		}
		node := &nodes[bestIndex]
		*node = best.remaining
		return func() {
			node.milliCPU += task.MilliCPU
			node.memoryMi += task.MemoryMi
			for card := range node.milliGPU {
				node.milliGPU[card] += best.free.milliGPU[card] - best.remaining.milliGPU[card]
			}
		}
	}
}

// scoreFirstFit gives the same score to every node that fits.
func scoreFirstFit(free freeResources, task trace.Task) (freeResources, int) {
	remaining, fits := free.allocate(task, 0)
	if !fits {
		return free, infeasibleScore
	}
	return remaining, 0
}

// scoreBestFit is the best fit of Weng et al. It prefers the node that keeps the least CPU and GPU, each as a fraction
// of the largest node's, and on that node the fullest card.
func scoreBestFit(free freeResources, task trace.Task) (freeResources, int) {
	const maxMilliCPU = 128_000
	firstCard := 0
	if task.CardCount == 1 {
		minFreeMilliGPU := math.MaxInt
		for card, freeMilliGPU := range free.milliGPU {
			if freeMilliGPU >= task.MilliGPU && freeMilliGPU < minFreeMilliGPU {
				firstCard = card
				minFreeMilliGPU = freeMilliGPU
			}
		}
	}
	remaining, fits := free.allocate(task, firstCard)
	if !fits {
		return free, infeasibleScore
	}
	remainingMilliGPU := 0
	for _, freeMilliGPU := range remaining.milliGPU {
		remainingMilliGPU += freeMilliGPU
	}
	cpuFraction := float64(remaining.milliCPU) / maxMilliCPU
	gpuFraction := float64(remainingMilliGPU) / (maxCardsPerNode * trace.MilliGPUPerCard)
	return remaining, int(100 * (1 - (cpuFraction+gpuFraction)/2))
}

// fgdScorer implements Fragmentation Gradient Descent (Weng et al.). Unlike Berth, it knows the most frequent task
// classes in advance. A class is a task without its memory request.
type fgdScorer struct {
	// classes cover 95% of the tasks, in decreasing order of frequency.
	classes []taskClass
	// coveredTaskCount is the sum of the classes' counts.
	coveredTaskCount   int
	fragmentationCache map[freeResources]float64
}

type taskClass struct {
	task  trace.Task
	count int
}

func newFGDScorer(tasks []trace.Task) *fgdScorer {
	counts := map[trace.Task]int{}
	for _, task := range tasks {
		task.MemoryMi = 0
		counts[task]++
	}
	byFrequency := slices.SortedFunc(maps.Keys(counts), func(a, b trace.Task) int {
		return cmp.Or(
			cmp.Compare(counts[b], counts[a]),
			cmp.Compare(b.MilliCPU, a.MilliCPU),
			cmp.Compare(b.TotalMilliGPU(), a.TotalMilliGPU()),
			cmp.Compare(a.Models, b.Models),
		)
	})
	scorer := &fgdScorer{fragmentationCache: map[freeResources]float64{}}
	for _, task := range byFrequency {
		if scorer.coveredTaskCount*100 >= len(tasks)*95 {
			break
		}
		scorer.classes = append(scorer.classes, taskClass{task: task, count: counts[task]})
		scorer.coveredTaskCount += counts[task]
	}
	return scorer
}

// computeFragmentation returns the expected free milli-GPU of a node that a random task cannot use.
func (s *fgdScorer) computeFragmentation(free freeResources) float64 {
	free.memoryMi = 0
	if fragmentation, ok := s.fragmentationCache[free]; ok {
		return fragmentation
	}
	var fragmentation float64
	for _, class := range s.classes {
		_, fits := free.allocate(class.task, 0)
		for _, freeMilliGPU := range free.milliGPU {
			canUseCard := fits && class.task.CardCount > 0 && freeMilliGPU >= class.task.MilliGPU
			if !canUseCard {
				fragmentation += float64(class.count*freeMilliGPU) / float64(s.coveredTaskCount)
			}
		}
	}
	s.fragmentationCache[free] = fragmentation
	return fragmentation
}

// scoreNode is a scoreFunc. It maps the smallest possible increase in fragmentation to 0-100 with a sigmoid.
func (s *fgdScorer) scoreNode(free freeResources, task trace.Task) (freeResources, int) {
	// The choice of card matters only for a task that shares one.
	candidateCount := 1
	if task.CardCount > 0 && task.MilliGPU < trace.MilliGPUPerCard {
		candidateCount = maxCardsPerNode
	}
	var bestRemaining freeResources
	bestScore := infeasibleScore
	for firstCard := range candidateCount {
		remaining, fits := free.allocate(task, firstCard)
		if !fits {
			continue
		}
		increase := s.computeFragmentation(remaining) - s.computeFragmentation(free)
		if score := int(100 / (1 + math.Exp(increase/trace.MilliGPUPerCard))); score > bestScore {
			bestRemaining = remaining
			bestScore = score
		}
	}
	return bestRemaining, bestScore
}
