package view

import (
	"fmt"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// unquotedCharacters are the characters that need no quoting in a shell or in JSON.
const unquotedCharacters = "abcdefghijklmnopqrstuvwxyz0123456789./-"

// FormatLimitChange returns a shell command that sets the recommended limit, or a shell comment with instructions if
// no single command can do that.
func (r Recommendation) FormatLimitChange() string {
	patch := r.FormatPatch()
	if patch == "" {
		return formatManualChange(r)
	}
	return fmt.Sprintf("kubectl -n %s patch %s -p '%s'", r.WorkingSet.Namespace, r.Workload, patch)
}

// FormatPatch returns a strategic merge patch that sets the recommended limit on the workload, or "" if there is none.
func (r Recommendation) FormatPatch() string {
	set := r.WorkingSet
	// Without a berth.sh/vram limit, the container has another GPU limit that must be removed too. Anyone who can create
	// a pod chooses the name of its owner, so that name must not reach a shell unchecked.
	if set.Status.Limit == nil || !isSafeUnquoted(r.Workload) || !isSafeUnquoted(set.Spec.Container) {
		return ""
	}
	switch {
	case r.Owner.APIVersion == "apps/v1":
		return formatPodTemplatePatch(r)
	case r.Owner.APIVersion == "batch/v1" && r.Owner.Kind == "CronJob":
		return `{"spec":{"jobTemplate":` + formatPodTemplatePatch(r) + `}}`
	default:
		return ""
	}
}

func isSafeUnquoted(text string) bool {
	return !strings.ContainsFunc(text, func(character rune) bool { return !strings.ContainsRune(unquotedCharacters, character) })
}

// formatPodTemplatePatch returns a strategic merge patch for an object that has spec.template.
func formatPodTemplatePatch(recommendation Recommendation) string {
	spec := recommendation.WorkingSet.Spec
	containersField := "containers"
	if spec.Init {
		containersField = "initContainers"
	}
	// The template may set the request too. The request must equal the limit and defaults to it, so the patch removes it.
	limits := fmt.Sprintf(`%q:%q`, v1alpha1.ResourceVRAM, recommendation.RecommendedVRAM.ExactString())
	requests := fmt.Sprintf(`%q:null`, v1alpha1.ResourceVRAM)
	if recommendation.RecommendedMin > 0 {
		limits += fmt.Sprintf(`,%q:%q`, v1alpha1.ResourceVRAMMin, recommendation.RecommendedMin.ExactString())
		requests += fmt.Sprintf(`,%q:null`, v1alpha1.ResourceVRAMMin)
	}
	resources := fmt.Sprintf(`{"limits":{%s},"requests":{%s}}`, limits, requests)
	return fmt.Sprintf(`{"spec":{"template":{"spec":{%q:[{"name":%q,"resources":%s}]}}}}`, containersField, spec.Container, resources)
}

// formatManualChange returns a shell comment that says which limit to write in the workload's manifest.
func formatManualChange(recommendation Recommendation) string {
	set := recommendation.WorkingSet
	comment := fmt.Sprintf("# In the manifest of %s, give container %q the limit %s: %s",
		recommendation.Workload, set.Spec.Container, v1alpha1.ResourceVRAM, recommendation.RecommendedVRAM.ExactString())
	if recommendation.RecommendedMin > 0 {
		comment += fmt.Sprintf(" and %s: %s", v1alpha1.ResourceVRAMMin, recommendation.RecommendedMin.ExactString())
	}
	if set.Status.Limit != nil {
		return comment
	}
	switch {
	case recommendation.CardCount > 1:
		comment += fmt.Sprintf(" with %s: %d", v1alpha1.ResourceCards, recommendation.CardCount)
	case recommendation.CardCount == 0:
		// The workload has no pod that the count could be read from.
		comment += fmt.Sprintf(" with %s set to its number of cards", v1alpha1.ResourceCards)
	}
	return comment + ", instead of its current GPU limit"
}
