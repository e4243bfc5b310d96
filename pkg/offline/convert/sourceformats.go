package convert

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// parseNVIDIARequest parses the resources of NVIDIA's device plugin and of HAMi. HAMi's memory values are per card.
func (r *requestParser) parseNVIDIARequest() []limit {
	gpu := r.consumeResource(nvidiaGPU)
	sharedGPU := r.consumeResource("nvidia.com/gpu.shared")
	memory := r.consumeResource("nvidia.com/gpumem")
	memoryPercentage := r.consumeResource("nvidia.com/gpumem-percentage")
	cores := r.consumeResource("nvidia.com/gpucores")
	r.noteDropped(r.consumeResource("nvidia.com/priority"), "Berth uses the pod's PriorityClass")
	firstHAMiEntry := cmp.Or(memory, memoryPercentage, cores)
	if gpu == nil && sharedGPU == nil && firstHAMiEntry == nil {
		return nil
	}
	r.vendor = v1alpha1.VendorNVIDIA
	if sharedGPU != nil {
		return r.convertSharedSlots(sharedGPU, r.parseCardCount(sharedGPU, 0))
	}

	cardCount := r.parseCardCount(gpu, 1)
	vramPerCard := r.parseMebibytes(memory)
	vramPercent := r.parsePercentage(memoryPercentage)
	isExclusive := r.parsePercentage(cores) == 100
	if !isExclusive {
		r.noteDropped(cores, "Berth does not divide compute by percent; see "+string(v1alpha1.ResourceSM))
	}
	switch {
	case cardCount == 0:
		return nil
	case firstHAMiEntry == nil:
		return r.convertDevicePluginGPU(gpu, cardCount)
	case isExclusive:
		r.addNote(cores.Key.Line, "%s: 100 allows no co-located pods, so it becomes whole cards", cores.Key.Value)
		return newWholeCardLimits(cardCount)
	case vramPerCard > 0:
		return newSharedVRAMLimits(vramPerCard*size.Bytes(cardCount), cardCount)
	case vramPercent > 0 && vramPercent < 100:
		return r.convertFraction(memoryPercentage, float64(vramPercent)/100, cardCount)
	default:
		r.addNote(firstHAMiEntry.Key.Line, "HAMi gives this request all of a card's memory, so it becomes whole cards")
		return newWholeCardLimits(cardCount)
	}
}

// parseMIGRequest parses the resources of NVIDIA's device plugin under the MIG strategy "mixed".
func (r *requestParser) parseMIGRequest() []limit {
	var limits []limit
	for _, name := range r.listMIGResourceNames() {
		source := r.consumeResource(name)
		if source == nil {
			continue
		}
		r.vendor = v1alpha1.VendorNVIDIA
		if strings.HasSuffix(name, ".shared") {
			return r.convertSharedSlots(source, r.parseCardCount(source, 0))
		}
		if isComputeInstanceProfile(name) {
			r.addError(source.Key.Line, "%s is part of an instance, and Berth grants whole ones", name)
			continue
		}
		count := r.parseCardCount(source, 0)
		if count > 0 {
			berthName := corev1.ResourceName(v1alpha1.Prefix + strings.TrimPrefix(name, "nvidia.com/"))
			limits = append(limits, newCountLimit(berthName, count))
		}
	}
	return limits
}

func (r *requestParser) listMIGResourceNames() []string {
	var names []string
	for _, field := range []string{"limits", "requests"} {
		for key := range yamledit.Entries(yamledit.Find(r.container.Resources.Find(), field)) {
			if strings.HasPrefix(key.Value, nvidiaMIGPrefix) && !slices.Contains(names, key.Value) {
				names = append(names, key.Value)
			}
		}
	}
	return names
}

// isComputeInstanceProfile reports whether name refers to a part of a GPU instance, as 1c.3g.40gb does.
func isComputeInstanceProfile(name string) bool {
	return strings.Contains(name, "c.")
}

// parseIntelRequest parses the resources of Intel's device plugin and of GPU Aware Scheduling. The memory value is the
// total of all cards.
func (r *requestParser) parseIntelRequest() []limit {
	xe := r.consumeResource("gpu.intel.com/xe")
	i915 := r.consumeResource("gpu.intel.com/i915")
	gpu := cmp.Or(xe, i915)
	if gpu == nil {
		return nil
	}
	r.vendor = v1alpha1.VendorIntel
	for _, name := range []string{"gpu.intel.com/millicores", "gpu.intel.com/tiles"} {
		r.noteDropped(r.consumeResource(name), "Berth does not divide an Intel card's compute")
	}
	memory := r.consumeResource("gpu.intel.com/memory.max")
	count := r.parseCardCount(gpu, 0)
	if memory != nil && count > 0 {
		return newSharedVRAMLimits(r.parseSize(memory), count)
	}
	return r.convertSharedSlots(gpu, count)
}

// parseKAIRequest parses the annotations of the KAI scheduler. The memory values are per card.
func (r *requestParser) parseKAIRequest() []limit {
	const containerNameAnnotation = "gpu-fraction-container-name"
	containerPrefix := "nvidia.com/container." + r.ref.Name + ".gpu-memory."
	memoryLimit := r.consumeAnnotation(containerPrefix + "limit")
	memoryRequest := r.consumeAnnotation(containerPrefix + "request")

	// The pod-level annotations apply to the named container, and by default to the first one.
	var podMemory *yamledit.Entry
	var podFraction *yamledit.Entry
	targetName := yamledit.FindText(r.template.Annotations.Find(), containerNameAnnotation)
	if targetName == r.ref.Name || (targetName == "" && r.isFirstContainer) {
		podMemory = r.consumeAnnotation("gpu-memory")
		podFraction = r.consumeAnnotation("gpu-fraction")
	}
	if cmp.Or(memoryLimit, memoryRequest, podMemory, podFraction) == nil {
		return nil
	}

	r.vendor = v1alpha1.VendorNVIDIA
	r.consumeAnnotation(containerNameAnnotation)
	r.noteDropped(r.consumeAnnotation("mps"), "Berth runs MPS only for "+string(v1alpha1.ResourceSM))
	cardCount := max(1, r.parseCardCount(r.consumeAnnotation("gpu-fraction-num-devices"), 1))
	switch {
	case podMemory != nil && podFraction != nil:
		r.addError(podFraction.Key.Line, "gpu-memory and gpu-fraction contradict each other; keep one")
		return nil
	case podMemory != nil:
		return r.convertKAIMemory(podMemory, cardCount)
	case podFraction != nil:
		return r.convertKAIFraction(podFraction, cardCount)
	default:
		return r.convertKAIRange(memoryRequest, memoryLimit, cardCount)
	}
}

// convertKAIRange converts a request and a limit on each of cardCount cards, either of which may be nil. A request
// below the limit makes the container burstable.
func (r *requestParser) convertKAIRange(requestEntry, limitEntry *yamledit.Entry, cardCount int64) []limit {
	limitPerCard := r.parseSize(cmp.Or(limitEntry, requestEntry))
	limits := newSharedVRAMLimits(limitPerCard*size.Bytes(cardCount), cardCount)
	if requestEntry == nil || limitEntry == nil {
		return limits
	}
	requestPerCard := r.parseSize(requestEntry)
	if requestPerCard > limitPerCard && limitPerCard > 0 {
		r.addError(requestEntry.Key.Line, "%s is above its limit of %s", requestEntry.Key.Value, limitPerCard.ExactString())
	}
	if requestPerCard < limitPerCard {
		limits = append(limits, newSizeLimit(v1alpha1.ResourceVRAMMin, requestPerCard*size.Bytes(cardCount)))
	}
	return limits
}

// convertKAIMemory converts the annotation gpu-memory, which is a number of MiB on each of cardCount cards.
func (r *requestParser) convertKAIMemory(source *yamledit.Entry, cardCount int64) []limit {
	errorCount := len(r.errs)
	vramPerCard := r.parseMebibytes(source)
	if vramPerCard > 0 {
		return newSharedVRAMLimits(vramPerCard*size.Bytes(cardCount), cardCount)
	}
	// parseMebibytes has already reported an invalid value.
	if len(r.errs) == errorCount {
		r.addError(source.Value.Line, "gpu-memory must be more than 0")
	}
	return nil
}

// convertKAIFraction converts the annotation gpu-fraction, which is a fraction of each of cardCount cards.
func (r *requestParser) convertKAIFraction(source *yamledit.Entry, cardCount int64) []limit {
	fraction, err := strconv.ParseFloat(source.Value.Value, 64)
	isInRange := fraction > 0 && fraction < 1
	if err != nil || !isInRange {
		r.addError(source.Value.Line, "gpu-fraction: %.40q is not between 0 and 1", source.Value.Value)
		return nil
	}
	return r.convertFraction(source, fraction, cardCount)
}
