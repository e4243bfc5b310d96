package explain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// DescribeCUDAImages returns a warning for each container whose image is named like a CUDA image, and that is granted a
// card of another vendor. A pod with a card selector gets none, because its owner has chosen the cards.
func DescribeCUDAImages(node *state.NodeSnapshot, pod *corev1.Pod, grants []grant.Grant) []string {
	if pod.Annotations[v1alpha1.AnnotationCardSelector] != "" {
		return nil
	}
	var warnings []string
	for _, cardGrant := range grants {
		card := node.FindCard(cardGrant.Card)
		if card == nil || card.Vendor == v1alpha1.VendorNVIDIA || !hasCUDAImage(pod, cardGrant.Container) {
			continue
		}
		warnings = append(warnings, fmt.Sprintf(
			"The image of container %q looks like a CUDA image, but the vendor of its card is %s. If it needs CUDA, add the annotation %s: %s=%s.",
			cardGrant.Container, card.Vendor, v1alpha1.AnnotationCardSelector, v1alpha1.LabelVendor, v1alpha1.VendorNVIDIA))
	}
	return slices.Compact(warnings)
}

func hasCUDAImage(pod *corev1.Pod, containerName string) bool {
	isCUDAContainer := func(container corev1.Container) bool {
		return container.Name == containerName && isCUDAImage(container.Image)
	}
	return slices.ContainsFunc(pod.Spec.Containers, isCUDAContainer) || slices.ContainsFunc(pod.Spec.InitContainers, isCUDAContainer)
}

// isCUDAImage reports whether a word of an image reference names CUDA or NVIDIA, as in pytorch/pytorch:2.9-cuda13.0.
func isCUDAImage(image string) bool {
	words := strings.FieldsFunc(strings.ToLower(image), func(character rune) bool { return character < 'a' || character > 'z' })
	return slices.Contains(words, "cuda") || slices.Contains(words, "nvidia") || slices.Contains(words, "nvcr")
}
