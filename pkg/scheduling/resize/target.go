// Package resize decides the next step in changing the budgets of a running pod.
//
// A growth is one write of the grant, made while the additional VRAM is reserved. A shrink is two writes: the first
// sets Grant.ShrinkTarget, and the second lowers Grant.VRAM after the agent has acknowledged the lower cap. The grant
// therefore covers the container's cap between any two steps. Each decision depends only on the pod and its cards, so a
// new leader continues a resize from any step.
package resize

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Target is the desired budget of one container.
type Target struct {
	Container string
	// VRAM is the guaranteed budget on each of the container's cards.
	VRAM size.Bytes
	// IsOverride is true if VRAM comes from the container's resize annotation.
	IsOverride bool
}

// Spec is the desired state of a pod's budgets.
type Spec struct {
	// Targets has an entry for each container that has a grant and a valid berth.sh/vram limit and resize annotation.
	// The grants of other containers do not change.
	Targets []Target
	// AnnotationErr describes the pod's first invalid resize annotation.
	AnnotationErr error
}

// RecommendFunc returns the budget that right-sizing recommends on each card for a container, which has or is
// shrinking to the budget current.
type RecommendFunc func(pod *corev1.Pod, containerName string, budget request.Budget, current size.Bytes) size.Bytes

// BuildSpec returns the desired budgets of a pod that has grants. A container's resize annotation takes precedence over
// recommend, and recommend over the container's limits. recommend is nil unless the pod is right-sized. Only an
// annotation can request the growth of a container that has exited, which Decide then rejects.
func BuildSpec(pod *corev1.Pod, grants []grant.Grant, recommend RecommendFunc) Spec {
	spec := Spec{AnnotationErr: request.ValidateResizeAnnotations(pod)}
	for index := range grants {
		granted := &grants[index]
		if granted.Exclusive || grant.FindByContainer(grants, granted.Container) != granted {
			continue
		}
		budget, err := request.ParseBudget(pod, granted.Container)
		if err != nil {
			// The container requests MIG instances by profile, or AnnotationErr is set.
			continue
		}
		target := Target{Container: granted.Container, VRAM: budget.Desired(), IsOverride: budget.Override > 0}
		if recommend != nil && !target.IsOverride {
			recommended := recommend(pod, granted.Container, budget, granted.TargetVRAM())
			target.VRAM = min(max(recommended, size.Mi), budget.Limit)
		}
		if !target.IsOverride && target.VRAM > granted.VRAM && request.HasExited(pod, granted) {
			target.VRAM = granted.VRAM
		}
		spec.Targets = append(spec.Targets, target)
	}
	return spec
}

// IsSettled reports whether Decide would have nothing to do for a pod, whatever the state of its node.
func IsSettled(pod *corev1.Pod, grants []grant.Grant, spec Spec) bool {
	condition := request.FindResizedCondition(pod)
	if spec.AnnotationErr != nil || (condition != nil && condition.Status != corev1.ConditionTrue) {
		return false
	}
	return !slices.ContainsFunc(spec.Targets, func(target Target) bool {
		granted := grant.FindByContainer(grants, target.Container)
		if granted.IsMIG() {
			return target.IsOverride || target.VRAM > granted.VRAM
		}
		return granted.VRAM != target.VRAM || granted.ShrinkTarget != 0
	})
}

// listContainerGrants returns copies of the grants of a container.
func listContainerGrants(grants []grant.Grant, containerName string) []grant.Grant {
	return slices.DeleteFunc(slices.Clone(grants), func(granted grant.Grant) bool {
		return granted.Container != containerName
	})
}

// withBudget returns a copy of grants in which a container has the given VRAM and ShrinkTarget on each of its cards.
func withBudget(grants []grant.Grant, containerName string, vram, shrinkTarget size.Bytes) []grant.Grant {
	result := slices.Clone(grants)
	for index := range result {
		if result[index].Container == containerName {
			result[index].VRAM = vram
			result[index].ShrinkTarget = shrinkTarget
		}
	}
	return result
}
