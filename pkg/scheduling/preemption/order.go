package preemption

import (
	"cmp"
	"math"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Importance is the first key of every order in which Berth selects victims.
type Importance struct {
	IsTerminating bool
	Priority      int32
}

// Compare returns a negative number if i is to be evicted before other. Terminating pods come first, because evicting
// them costs nothing, and then pods of lower priority.
func (i Importance) Compare(other Importance) int {
	switch {
	case i.IsTerminating == other.IsTerminating:
		return cmp.Compare(i.Priority, other.Priority)
	case i.IsTerminating:
		return -1
	}
	return 1
}

// CompareImportance orders two pods by their Importance, the one to evict first before the other.
func CompareImportance(a, b *state.PodAllocation) int {
	return getImportance(a).Compare(getImportance(b))
}

func getImportance(allocation *state.PodAllocation) Importance {
	return Importance{IsTerminating: allocation.Terminating, Priority: allocation.Priority}
}

// CompareCandidates orders candidates by the cost of their victims, cheapest first, and then by node name.
func (s *VictimSearch) CompareCandidates(a, b Candidate) int {
	return cmp.Or(s.compareVictims(a.Victims, b.Victims), cmp.Compare(a.Node.Name, b.Node.Name))
}

// victimCost is the cost of evicting a set of pods. Its fields are compared in order.
type victimCost struct {
	// maxPriority is the same for all sets unless VictimSearch.ByPriority is set.
	maxPriority int64
	// runningCount is the number of victims that are not terminating.
	runningCount int
	prioritySum  int64
	vram         size.Bytes
	// oldestCreationUnix is the creation time of the oldest victim. Later is cheaper, since a younger pod loses less work.
	oldestCreationUnix int64
}

func (c *victimCost) compare(other *victimCost) int {
	return cmp.Or(
		cmp.Compare(c.maxPriority, other.maxPriority),
		cmp.Compare(c.runningCount, other.runningCount),
		cmp.Compare(c.prioritySum, other.prioritySum),
		cmp.Compare(c.vram, other.vram),
		cmp.Compare(other.oldestCreationUnix, c.oldestCreationUnix),
	)
}

func (s *VictimSearch) computeCost(victims []*state.PodAllocation) victimCost {
	cost := victimCost{maxPriority: math.MinInt64, oldestCreationUnix: math.MaxInt64}
	for _, victim := range victims {
		if s.ByPriority {
			cost.maxPriority = max(cost.maxPriority, int64(victim.Priority))
		}
		if !victim.Terminating {
			cost.runningCount++
		}
		cost.prioritySum += int64(victim.Priority)
		cost.oldestCreationUnix = min(cost.oldestCreationUnix, victim.CreatedAt.Unix())
		for i := range victim.Grants {
			cost.vram += victim.Grants[i].VRAM
		}
	}
	return cost
}

func (s *VictimSearch) compareVictims(a, b []*state.PodAllocation) int {
	costOfA := s.computeCost(a)
	costOfB := s.computeCost(b)
	return costOfA.compare(&costOfB)
}

// selectCheaper returns the cheaper of two sets of victims, of which either may be nil. It returns best on a tie.
func (s *VictimSearch) selectCheaper(best, other []*state.PodAllocation) []*state.PodAllocation {
	if best == nil || (other != nil && s.compareVictims(other, best) < 0) {
		return other
	}
	return best
}
