package request

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Budget is what a container with berth.sh/vram declares about its budget. Every size applies to one card.
type Budget struct {
	// CardCount is the number of cards that the container's totals are divided among.
	CardCount int
	// Limit comes from berth.sh/vram. No resize exceeds it.
	Limit size.Bytes
	// Declared comes from berth.sh/vram-min for a burstable container, and equals Limit for a fixed one.
	Declared size.Bytes
	// Override comes from the container's resize annotation, and is 0 without one.
	Override size.Bytes
}

// IsBurstable reports whether the container declares a minimum below its limit.
func (b Budget) IsBurstable() bool {
	return b.Declared < b.Limit
}

// Desired returns the guaranteed budget that the pod requests for the container, before right-sizing.
func (b Budget) Desired() size.Bytes {
	return cmp.Or(b.Override, b.Declared)
}

// GetResizeKey returns the key of the annotation that sets the desired budget of the named container.
func GetResizeKey(containerName string) string {
	return v1alpha1.AnnotationResizePrefix + containerName
}

// FindResizedCondition returns the berth.sh/Resized condition of pod, or nil.
func FindResizedCondition(pod *corev1.Pod) *corev1.PodCondition {
	for index := range pod.Status.Conditions {
		if pod.Status.Conditions[index].Type == v1alpha1.PodConditionResized {
			return &pod.Status.Conditions[index]
		}
	}
	return nil
}

// ParseBudget returns the budget of one container of pod. It reads no other container and no other annotation, so
// their errors do not affect it. Any error is a *ValidationError, which includes a container without berth.sh/vram.
func ParseBudget(pod *corev1.Pod, containerName string) (Budget, error) {
	container := findContainer(&pod.Spec, containerName)
	if container == nil {
		return Budget{}, newUnknownContainerError(containerName)
	}
	limits, err := parseLimits(container)
	if err != nil {
		return Budget{}, err
	}
	if err := limits.validateResizable(); err != nil {
		return Budget{}, err
	}
	limits.override, err = limits.parseOverride(pod.Annotations)
	if err != nil {
		return Budget{}, err
	}
	return limits.buildBudget(), nil
}

func findContainer(spec *corev1.PodSpec, containerName string) *corev1.Container {
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for index := range containers {
			if containers[index].Name == containerName {
				return &containers[index]
			}
		}
	}
	return nil
}

func (l *containerLimits) buildBudget() Budget {
	cardCount := max(l.cardCount, 1)
	return Budget{
		CardCount: cardCount,
		Limit:     l.vram / size.Bytes(cardCount),
		Declared:  cmp.Or(l.vramMin, l.vram) / size.Bytes(cardCount),
		Override:  l.override / size.Bytes(cardCount),
	}
}

func (l *containerLimits) parseMinimum(value resource.Quantity) (size.Bytes, error) {
	minimum := size.FromQuantity(&value)
	if minimum == 0 {
		return 0, l.newError(limitVRAMMin, "the minimum must be greater than 0",
			"write a size such as 1Gi, or remove the limit")
	}
	if minimum < size.Mi {
		problem, fix := describeMissingUnit(minimum)
		return 0, l.newError(limitVRAMMin, problem, fix)
	}
	return minimum, nil
}

// validateMinimum checks berth.sh/vram-min against the container's other limits.
func (l *containerLimits) validateMinimum() error {
	const fixedSizeFix = "remove it, or use " + limitVRAM + " to share a card"
	switch {
	case l.vramMin == 0:
		return nil
	case l.wholeCardCount > 0:
		return l.newError(limitVRAMMin, "the limit conflicts with "+limitGPU, fixedSizeFix)
	case len(l.migProfiles) > 0:
		return l.newError(limitVRAMMin, "the limit conflicts with "+mig.ToResourceName(l.migProfiles[0]), fixedSizeFix)
	case l.vram == 0:
		return l.newError(limitVRAMMin, limitVRAM+" is not set",
			"add "+limitVRAM+" with the maximum that the container may use")
	case l.vramMin > l.vram:
		problem := fmt.Sprintf("%s is more than the %s limit of %s",
			l.vramMin.ExactString(), limitVRAM, l.vram.ExactString())
		return l.newError(limitVRAMMin, problem, "lower the minimum, or raise the limit")
	case l.cardCount > 0 && l.vramMin/size.Bytes(l.cardCount) < size.Mi:
		return l.newError(limitVRAMMin, fmt.Sprintf("the minimum on each of %d cards is under 1Mi", l.cardCount),
			"write the total for all the cards")
	default:
		return nil
	}
}

// validateResizable rejects a container that has no berth.sh/vram limit.
func (l *containerLimits) validateResizable() error {
	const fix = "only a container with " + limitVRAM + " can be resized"
	if l.vram > 0 {
		return nil
	}
	problem := fmt.Sprintf("container %q requests no card", l.containerName)
	if l.wholeCardCount > 0 {
		problem = fmt.Sprintf("container %q requests whole cards", l.containerName)
	}
	if len(l.migProfiles) > 0 {
		problem = fmt.Sprintf("container %q requests a MIG instance, which has a fixed size", l.containerName)
	}
	return newAnnotationError(GetResizeKey(l.containerName), problem, fix)
}

// parseOverride returns the total budget in the container's resize annotation, or 0 if there is no such annotation.
func (l *containerLimits) parseOverride(annotations map[string]string) (size.Bytes, error) {
	value, exists := annotations[GetResizeKey(l.containerName)]
	if !exists {
		return 0, nil
	}
	if err := l.validateResizable(); err != nil {
		return 0, err
	}
	key := GetResizeKey(l.containerName)
	override, isQuantity := size.ParseAnnotation(value)
	switch {
	case !isQuantity:
		return 0, newAnnotationError(key, quoteInput(value)+" is not a size", "write one such as 4Gi")
	case override == 0:
		return 0, newAnnotationError(key, "the budget must be greater than 0",
			"write a size such as 4Gi, or remove the annotation")
	case override < size.Mi:
		problem, fix := describeMissingUnit(override)
		return 0, newAnnotationError(key, problem, fix)
	case override > l.vram:
		problem := fmt.Sprintf("%s is more than the container's %s limit of %s", value, limitVRAM, l.vram.ExactString())
		return 0, newAnnotationError(key, problem, "write at most the limit; a higher limit needs a new pod")
	case l.cardCount > 0 && override/size.Bytes(l.cardCount) < size.Mi:
		return 0, newAnnotationError(key, fmt.Sprintf("the budget on each of %d cards is under 1Mi", l.cardCount),
			"write the total for all the cards")
	default:
		return override, nil
	}
}

// ValidateResizeAnnotations checks every resize annotation of pod, in the order of their keys. Any error is a
// *ValidationError.
func ValidateResizeAnnotations(pod *corev1.Pod) error {
	var containerNames []string
	for key := range pod.Annotations {
		containerName, isResizeKey := strings.CutPrefix(key, v1alpha1.AnnotationResizePrefix)
		if isResizeKey {
			containerNames = append(containerNames, containerName)
		}
	}
	slices.Sort(containerNames)
	for _, containerName := range containerNames {
		if _, err := ParseBudget(pod, containerName); err != nil {
			return err
		}
	}
	return nil
}

func newUnknownContainerError(containerName string) error {
	return newAnnotationError(GetResizeKey(containerName), "the pod has no container "+quoteInput(containerName),
		"end the key with the name of a container that has "+limitVRAM)
}
