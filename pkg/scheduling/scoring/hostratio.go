package scoring

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/core/request"
)

const (
	// hostRatioCount is the number of quantiles, of equal VRAM, that demand is divided into.
	hostRatioCount = 3
	// meanWeight is the weight of the overall mean in each quantile's value, because a node runs a mix of pods.
	meanWeight = 0.4
	// minHostPerVRAM avoids a division by zero, so that a resource that no pod requests strands no VRAM.
	minHostPerVRAM = 1e-30
)

// vramToHostRatio is the VRAM that one quantile of demand requests per unit of CPU and memory. Free VRAM in excess of
// what a node's free CPU and memory support at this ratio is stranded.
type vramToHostRatio struct {
	vramPerMilliCPU   float64
	vramPerMemoryByte float64
}

// hostResource identifies the node's CPU or memory.
type hostResource uint8

const (
	noHostResource hostResource = iota
	hostCPU
	hostMemory
)

// computeSupportedVRAM returns the VRAM that pods of this ratio can use with resources, and which resource limits it.
func (r vramToHostRatio) computeSupportedVRAM(resources request.Resources) (float64, hostResource) {
	byCPU := r.convertToVRAM(resources, hostCPU)
	byMemory := r.convertToVRAM(resources, hostMemory)
	if byCPU < byMemory {
		return byCPU, hostCPU
	}
	return byMemory, hostMemory
}

// convertToVRAM returns the VRAM that pods of this ratio request together with one of resources.
func (r vramToHostRatio) convertToVRAM(resources request.Resources, resource hostResource) float64 {
	if resource == hostCPU {
		return float64(max(0, resources.MilliCPU)) * r.vramPerMilliCPU
	}
	return float64(max(0, resources.Memory)) * r.vramPerMemoryByte
}

// computeHostRatios returns hostRatioCount ratios, or nil if there is no demand.
func computeHostRatios(demands []demandClass) []vramToHostRatio {
	if len(demands) == 0 {
		return nil
	}
	milliCPUPerVRAM := computeQuantileMeans(demands, func(demand *demandClass) float64 {
		return float64(demand.hostResources.MilliCPU) / demand.vram
	})
	memoryPerVRAM := computeQuantileMeans(demands, func(demand *demandClass) float64 {
		return float64(demand.hostResources.Memory) / demand.vram
	})
	ratios := make([]vramToHostRatio, hostRatioCount)
	for index := range ratios {
		ratios[index] = vramToHostRatio{
			vramPerMilliCPU:   1 / max(milliCPUPerVRAM[index], minHostPerVRAM),
			vramPerMemoryByte: 1 / max(memoryPerVRAM[index], minHostPerVRAM),
		}
	}
	return ratios
}

// computeQuantileMeans sorts demands by getValue, and returns the VRAM-weighted mean of getValue in each quantile,
// blended with the overall mean. The lowest quantile is first.
func computeQuantileMeans(demands []demandClass, getValue func(*demandClass) float64) [hostRatioCount]float64 {
	sorted := slices.Clone(demands)
	slices.SortStableFunc(sorted, func(a, b demandClass) int { return cmp.Compare(getValue(&a), getValue(&b)) })
	totalVRAM := sumWeightedVRAM(sorted)

	// Each demand covers an interval of [0, hostRatioCount), and quantile i covers [i, i+1).
	var means [hostRatioCount]float64
	var start float64
	for index := range sorted {
		demand := &sorted[index]
		fraction := demand.weightedVRAM() / totalVRAM
		end := start + fraction*hostRatioCount
		for quantile := range means {
			overlap := max(0, min(end, float64(quantile+1))-max(start, float64(quantile)))
			means[quantile] += getValue(demand) * ((1-meanWeight)*overlap + meanWeight*fraction)
		}
		start = end
	}
	return means
}
