package request

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
)

// MaxCardRequests is the maximum number of budgets, whole cards and MIG instances in one pod. It bounds the placement
// search and the size of the grant annotation.
const MaxCardRequests = 64

// ValidationError describes an invalid field of a pod, and how to correct it.
type ValidationError struct {
	Field   string
	Problem string
	Fix     string
}

// Error implements error.
func (e *ValidationError) Error() string {
	return e.Field + ": " + e.Problem + "; " + e.Fix
}

// Parse returns the request of pod, or nil if it requests no card. Any error is a *ValidationError.
func Parse(pod *corev1.Pod) (*Request, error) {
	result := &Request{}
	if err := result.parseContainers(&pod.Spec, pod.Annotations); err != nil {
		return nil, err
	}
	cardRequestCount := result.CardRequestCount()
	if cardRequestCount == 0 {
		return nil, validateNoLimitAnnotations(pod.Annotations)
	}
	if cardRequestCount > MaxCardRequests {
		return nil, &ValidationError{
			Field:   "containers",
			Problem: fmt.Sprintf("the pod requests %d budgets, whole cards and MIG instances", cardRequestCount),
			Fix:     fmt.Sprintf("split it into pods of at most %d", MaxCardRequests),
		}
	}
	if err := result.parseAnnotations(pod.Annotations); err != nil {
		return nil, err
	}
	if err := ValidateResizeAnnotations(pod); err != nil {
		return nil, err
	}
	if result.SameCard {
		if err := validateSameCard(result.ListCardRequests()); err != nil {
			return nil, err
		}
	}
	result.sortCardRequests()
	result.setHostResources(pod)
	result.signature = result.computeSignature()
	return result, nil
}

// ParseOrEmpty is like Parse, but for a pod that requests no card it returns a Request without card requests.
func ParseOrEmpty(pod *corev1.Pod) (*Request, error) {
	result, err := Parse(pod)
	if result != nil || err != nil {
		return result, err
	}
	result = &Request{Flags: grant.Flags{MemoryBound: IsMemoryBound(pod.Annotations)}}
	result.setHostResources(pod)
	result.signature = result.computeSignature()
	return result, nil
}

// parseContainers sets Sidecars and Phases.
func (r *Request) parseContainers(spec *corev1.PodSpec, annotations map[string]string) error {
	var appPhase []CardRequest
	for index := range spec.Containers {
		cardRequests, err := parseContainer(&spec.Containers[index], grant.Lifetime{Role: grant.RoleApp}, annotations)
		if err != nil {
			return err
		}
		appPhase = append(appPhase, cardRequests...)
	}
	if len(appPhase) > 0 {
		r.Phases = append(r.Phases, appPhase)
	}

	for index := range spec.InitContainers {
		container := &spec.InitContainers[index]
		lifetime := grant.Lifetime{Role: grant.RoleInit, Order: index}
		if ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			lifetime.Role = grant.RoleSidecar
		}
		cardRequests, err := parseContainer(container, lifetime, annotations)
		if err != nil {
			return err
		}
		if lifetime.Role == grant.RoleSidecar {
			r.Sidecars = append(r.Sidecars, cardRequests...)
		} else if len(cardRequests) > 0 {
			r.Phases = append(r.Phases, cardRequests)
		}
	}
	return nil
}

func (r *Request) setHostResources(pod *corev1.Pod) {
	r.HostResources = ComputePodResources(pod)
	overhead := size.FromQuantity(pod.Spec.Overhead.Memory())
	r.MemoryRequest = min(size.Max, r.HostResources.Memory-overhead)
}

// validateSameCard rejects card requests that can never be placed on one card.
func validateSameCard(cardRequests []CardRequest) error {
	const fix = "remove the annotation, or request one shared card"
	for index, cardRequest := range cardRequests {
		if cardRequest.CardCount > 1 {
			problem := fmt.Sprintf("container %q requests %d cards", cardRequest.Container, cardRequest.CardCount)
			return newAnnotationError(v1alpha1.AnnotationSameCard, problem, fix)
		}
		if cardRequest.Kind != KindWholeCard {
			continue
		}
		for otherIndex, other := range cardRequests {
			if otherIndex != index && cardRequest.Lifetime.Overlaps(other.Lifetime) {
				problem := fmt.Sprintf("container %q requests a whole card, which it cannot share with container %q",
					cardRequest.Container, other.Container)
				return newAnnotationError(v1alpha1.AnnotationSameCard, problem, fix)
			}
		}
	}
	return nil
}
