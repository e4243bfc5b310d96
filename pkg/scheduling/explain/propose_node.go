package explain

import (
	"fmt"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// proposeNodeChanges returns the changes that might resolve the failure of a node filter.
func (s scenario) proposeNodeChanges(reason fit.NodeReason) []Change {
	switch reason {
	case fit.NodeCordoned:
		return []Change{{Kind: UncordonNode, Text: "run `kubectl uncordon " + s.node.Name + "`"}}
	case fit.NodeTainted:
		taint := s.filters.FindUntoleratedTaint(s.node.Object)
		if state.IsNodeConditionTaint(*taint) {
			text := fmt.Sprintf("resolve the condition of node %s that causes its taint %s", s.node.Name, taint.Key)
			return []Change{{Kind: ResolveNodeCondition, Text: text, TaintKey: taint.Key}}
		}
		return []Change{{Kind: TolerateTaint, Text: "tolerate the taint " + taint.Key, TaintKey: taint.Key}}
	case fit.NodeInsufficientCPU:
		return append(s.proposeFreeNodeResources(), s.proposeLowerCPU()...)
	case fit.NodeInsufficientMemory:
		return append(s.proposeFreeNodeResources(), s.proposeLowerMemory()...)
	case fit.NodeCPUTooSmall:
		return s.proposeLowerCPU()
	case fit.NodeMemoryTooSmall:
		return s.proposeLowerMemory()
	case fit.NodeTooManyPods:
		return s.proposeFreeNodeResources()
	default:
		return nil
	}
}

// proposeFreeNodeResources returns the CPU, memory and pod slots that other pods would have to release, unless the node
// allows no pod.
func (s scenario) proposeFreeNodeResources() []Change {
	if request.GetAllocatable(s.node.Object).Pods == 0 {
		return nil
	}
	requested := s.request.HostResources
	shortfall := requested.Sub(s.node.FreeResources)
	change := Change{Kind: FreeNodeResources}
	var amounts []string
	if requested.MilliCPU > 0 && shortfall.MilliCPU > 0 {
		change.MilliCPU = shortfall.MilliCPU
		amounts = append(amounts, display.FormatCPU(change.MilliCPU)+" CPU")
	}
	if requested.Memory > 0 && shortfall.Memory > 0 {
		change.Memory = shortfall.Memory.CeilMi()
		amounts = append(amounts, change.Memory.CeilString()+" of RAM")
	}
	if shortfall.Pods > 0 {
		change.PodCount = shortfall.Pods
		amounts = append(amounts, display.FormatCount(change.PodCount, "pod slot"))
	}
	change.Text = fmt.Sprintf("free %s on node %s", display.FormatList(amounts), s.node.Name)
	return []Change{change}
}

func (s scenario) proposeLowerCPU() []Change {
	milliCPU := s.node.FreeResources.MilliCPU - s.pod.Spec.Overhead.Cpu().MilliValue()
	if milliCPU <= 0 {
		return nil
	}
	text := "lower the pod's resources.requests.cpu to " + display.FormatCPU(milliCPU)
	return []Change{{Kind: SetCPURequest, Text: text, MilliCPU: milliCPU}}
}

func (s scenario) proposeLowerMemory() []Change {
	memory := s.computeFreeMemory().FloorSuggestion()
	if memory < size.Mi {
		return nil
	}
	text := "lower the pod's resources.requests.memory to " + memory.SuggestionString()
	return []Change{{Kind: SetMemoryRequest, Text: text, Memory: memory}}
}
