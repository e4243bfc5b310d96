package request

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/topology"
)

const (
	// maxSelectorLength is in bytes.
	maxSelectorLength = 4096
	// maxSelectorRequirements bounds the time to match a selector against every card.
	maxSelectorRequirements = 32
	// maxAnnotationsSize, in bytes, leaves space for the largest grant. A Binding can take a pod's annotations past
	// the Kubernetes limit of 256 KiB, after which the API server rejects every update of the pod.
	maxAnnotationsSize = 200 << 10
	// maxQuotedLength truncates user input in an error, so that the fix still fits in a 1,024-byte event.
	maxQuotedLength = 120
)

// listAnnotationKeys returns the pod annotations that users may set.
func listAnnotationKeys() []string {
	return []string{
		v1alpha1.AnnotationCardSelector,
		v1alpha1.AnnotationCardPreference,
		v1alpha1.AnnotationInterconnect,
		v1alpha1.AnnotationSameCard,
		v1alpha1.AnnotationPreemptible,
		v1alpha1.AnnotationRightSize,
		v1alpha1.AnnotationDeadlineBound,
		v1alpha1.AnnotationMemoryBound,
		v1alpha1.AnnotationDefaultVRAM,
	}
}

// IsMemoryBound reports whether annotations set berth.sh/memory-bound. For a pod with a grant, use grant.Flags.
func IsMemoryBound(annotations map[string]string) bool {
	return isTrue(annotations[v1alpha1.AnnotationMemoryBound])
}

// IsPreemptible reports whether the annotations of a pod or PriorityClass set berth.sh/preemptible.
func IsPreemptible(annotations map[string]string) bool {
	return isTrue(annotations[v1alpha1.AnnotationPreemptible])
}

// isTrue parses the value of a boolean annotation. An empty or invalid value is false.
func isTrue(value string) bool {
	// Most pods lack the annotation, and ParseBool would allocate an error for each of them.
	if value == "" {
		return false
	}
	parsed, err := strconv.ParseBool(value)
	return err == nil && parsed
}

func (r *Request) parseAnnotations(annotations map[string]string) error {
	if err := validateNoLimitAnnotations(annotations); err != nil {
		return err
	}
	if err := validateAnnotationsSize(annotations); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if err := r.parseAnnotation(key, annotations[key]); err != nil {
			return err
		}
	}
	return nil
}

func (r *Request) parseAnnotation(key, value string) error {
	var err error
	switch key {
	case v1alpha1.AnnotationCardSelector:
		r.Selector, err = parseSelector(key, value)
	case v1alpha1.AnnotationCardPreference:
		r.Preference, err = parseSelector(key, value)
	case v1alpha1.AnnotationInterconnect:
		r.Interconnect, err = parseInterconnect(value)
	case v1alpha1.AnnotationSameCard:
		r.SameCard, err = parseBool(key, value)
	case v1alpha1.AnnotationPreemptible:
		r.Flags.Preemptible, err = parseBool(key, value)
	case v1alpha1.AnnotationMemoryBound:
		r.Flags.MemoryBound, err = parseBool(key, value)
	case v1alpha1.AnnotationDeadlineBound:
		r.Flags.DeadlineBound, err = parseBool(key, value)
	case v1alpha1.AnnotationRightSize:
		err = validateRightSize(value)
	case grant.AnnotationRequiredPlugins:
		err = validateRequiredPlugins(value)
	case v1alpha1.AnnotationDefaultVRAM:
		// The annotation applies only to requests for a vendor's resources.
	case v1alpha1.AnnotationGrant, v1alpha1.AnnotationWorkload, v1alpha1.AnnotationOriginalRequests:
		// Berth sets these itself. They appear on a copy of a pod, where they have no effect.
	default:
		if hasBerthLikeDomain(key) {
			err = newAnnotationError(key, "Berth has no such annotation", suggestKey(key, listAnnotationKeys()))
		}
	}
	return err
}

func parseBool(key, value string) (bool, error) {
	parsed, err := strconv.ParseBool(value)
	if err != nil {
		return false, newAnnotationError(key, quoteInput(value)+" is neither true nor false", `write "true" or "false"`)
	}
	return parsed, nil
}

func validateRightSize(value string) error {
	if value != v1alpha1.RightSizeAuto && value != v1alpha1.RightSizeOff {
		return newAnnotationError(v1alpha1.AnnotationRightSize,
			quoteInput(value)+" is not a mode", `write "auto" or "off", or remove the annotation`)
	}
	return nil
}

func parseInterconnect(value string) (topology.Level, error) {
	level, isValid := topology.ParseRequirement(value)
	if !isValid {
		return level, newAnnotationError(v1alpha1.AnnotationInterconnect,
			quoteInput(value)+" is not a level", "write nvlink, pcie-switch or numa, or remove the annotation")
	}
	return level, nil
}

func parseSelector(key, value string) (labels.Selector, error) {
	const (
		shorteningFix  = "label the GPUCards, and select on that label"
		validSyntaxFix = "write one such as " + v1alpha1.LabelVendor + "=intel, " +
			v1alpha1.LabelModel + " in (a30,h100-80gb) or, for at least 40Gi, " + v1alpha1.LabelVRAMGiB + ">39"
	)
	if len(value) > maxSelectorLength {
		problem := fmt.Sprintf("the selector is longer than %d bytes", maxSelectorLength)
		return nil, newAnnotationError(key, problem, shorteningFix)
	}
	selector, err := labels.Parse(value)
	if err != nil {
		problem := fmt.Sprintf("%s is not a label selector (%s)", quoteInput(value), quoteInput(err.Error()))
		return nil, newAnnotationError(key, problem, validSyntaxFix)
	}
	if requirements, _ := selector.Requirements(); len(requirements) > maxSelectorRequirements {
		problem := fmt.Sprintf("the selector has more than %d requirements", maxSelectorRequirements)
		return nil, newAnnotationError(key, problem, shorteningFix)
	}
	return selector, nil
}

// validateRequiredPlugins checks an annotation that the Binding appends to. Without this check, an invalid value would
// be detected only at bind time, after victims had been evicted.
func validateRequiredPlugins(value string) error {
	if _, err := grant.ParseRequiredPlugins(value); err != nil {
		return newAnnotationError(grant.AnnotationRequiredPlugins,
			quoteInput(value)+" is not a list", `write one such as ["logger"]`)
	}
	return nil
}

func validateAnnotationsSize(annotations map[string]string) error {
	totalSize := 0
	for key, value := range annotations {
		totalSize += len(key) + len(value)
	}
	if totalSize <= maxAnnotationsSize {
		return nil
	}
	return &ValidationError{
		Field:   "annotations",
		Problem: fmt.Sprintf("the total size of %d bytes leaves no space for the grant", totalSize),
		Fix:     fmt.Sprintf("keep the total under %d bytes", maxAnnotationsSize),
	}
}

// validateNoLimitAnnotations rejects a limit that is written as an annotation, which is the syntax of some other GPU
// schedulers. Ignoring the annotation would start the pod without the card that it needs.
func validateNoLimitAnnotations(annotations map[string]string) error {
	var misplacedKeys []string
	for key := range annotations {
		if !hasBerthLikeDomain(key) {
			continue
		}
		_, resemblesLimit := findSimilarKey(key, listLimitNames())
		if resemblesLimit || strings.HasPrefix(key, v1alpha1.ResourceMIGPrefix) {
			misplacedKeys = append(misplacedKeys, key)
		}
	}
	if len(misplacedKeys) == 0 {
		return nil
	}
	return newAnnotationError(slices.Min(misplacedKeys), "a budget is a container limit, not an annotation",
		"write it under the container's resources.limits, as in "+limitVRAM+": 4Gi")
}

func newAnnotationError(key, problem, fix string) error {
	return &ValidationError{Field: "annotation " + key, Problem: problem, Fix: fix}
}

func quoteInput(value string) string {
	return fmt.Sprintf("%.*q", maxQuotedLength, value)
}
