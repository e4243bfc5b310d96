package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/simulated"
)

// The pod annotations that set the simulated usage of the pod's first GPU container.
const (
	// AnnotationVRAMUsed is the VRAM that the container allocates.
	AnnotationVRAMUsed = "sandbox.berth.sh/vram-used"
	// AnnotationLoad is the container's utilization of the compute engines, in percent.
	AnnotationLoad = "sandbox.berth.sh/load"
	// AnnotationWatts is the power usage of the container.
	AnnotationWatts = "sandbox.berth.sh/watts"
)

// The GPUCard annotations that set the state of the simulated card.
const (
	// AnnotationFault is a simulated.FaultKind. The annotation is removed when a reset clears the fault.
	AnnotationFault = "sandbox.berth.sh/fault"
	// AnnotationLostVRAM is the VRAM that the driver no longer reports. The annotation has no effect in MIG mode.
	AnnotationLostVRAM = "sandbox.berth.sh/lost-vram"
	// AnnotationForeignVRAM is the VRAM that processes outside Kubernetes use.
	AnnotationForeignVRAM = "sandbox.berth.sh/foreign-vram"
)

const (
	defaultLoadPercent = "80"
	maxWatts           = 100_000
)

// gpuUsage is the simulated usage of a container, summed over its cards.
type gpuUsage struct {
	vram size.Bytes
	// load is from 0 to 1.
	load  float64
	watts float64
}

func (u gpuUsage) isZero() bool {
	return u == gpuUsage{}
}

// parseUsageAnnotations parses the annotations of a pod. A pod that uses neither VRAM nor power has no load.
func parseUsageAnnotations(annotations map[string]string) (gpuUsage, error) {
	vram, err := parseSizeAnnotation(annotations, AnnotationVRAMUsed)
	if err != nil {
		return gpuUsage{}, err
	}

	loadText := cmp.Or(annotations[AnnotationLoad], defaultLoadPercent)
	loadPercent, err := strconv.ParseUint(strings.TrimSuffix(loadText, "%"), 10, 8)
	if err != nil || loadPercent > 100 {
		return gpuUsage{}, fmt.Errorf("annotation %s: %.100q is not a percentage; write one from 0 to 100",
			AnnotationLoad, loadText)
	}

	wattsText := cmp.Or(annotations[AnnotationWatts], "0")
	watts, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(wattsText, "W")), 32)
	isInRange := watts >= 0 && watts < maxWatts
	if err != nil || !isInRange {
		return gpuUsage{}, fmt.Errorf("annotation %s: %.100q is not a number of watts; write one such as 9",
			AnnotationWatts, wattsText)
	}

	if vram == 0 && watts == 0 {
		return gpuUsage{}, nil
	}
	return gpuUsage{vram: vram, load: float64(loadPercent) / 100, watts: watts}, nil
}

// cardState is the simulated state of a card.
type cardState struct {
	fault       simulated.FaultKind
	foreignVRAM size.Bytes
	lostVRAM    size.Bytes
}

// parseCardAnnotations parses the annotations of a GPUCard.
func parseCardAnnotations(annotations map[string]string) (cardState, error) {
	fault := simulated.FaultKind(annotations[AnnotationFault])
	if fault != "" && !slices.Contains(simulated.FaultKinds(), fault) {
		return cardState{}, fmt.Errorf("annotation %s: %.100q is not a fault; write one of %v",
			AnnotationFault, fault, simulated.FaultKinds())
	}
	foreignVRAM, foreignErr := parseSizeAnnotation(annotations, AnnotationForeignVRAM)
	lostVRAM, lostErr := parseSizeAnnotation(annotations, AnnotationLostVRAM)
	if err := errors.Join(foreignErr, lostErr); err != nil {
		return cardState{}, err
	}
	return cardState{fault: fault, foreignVRAM: foreignVRAM, lostVRAM: lostVRAM}, nil
}

// parseSizeAnnotation parses the annotation key as a non-negative quantity. It returns 0 if the annotation is absent.
func parseSizeAnnotation(annotations map[string]string, key string) (size.Bytes, error) {
	text, ok := annotations[key]
	if !ok {
		return 0, nil
	}
	quantity, err := size.ParseQuantity(text)
	if err != nil || quantity.Sign() < 0 {
		return 0, fmt.Errorf("annotation %s: %.100q is not a size; write one such as 7100Mi", key, text)
	}
	return size.FromQuantity(&quantity), nil
}
