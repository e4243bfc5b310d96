package view

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Resize is a change of a pod's budgets that is not complete.
type Resize struct {
	// Reason and Message are those of the pod's condition berth.sh/Resized.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Target is the budget on one card that a container is being resized to. It is nil if the Resize describes a
	// whole pod, or if the target is not known.
	Target *resource.Quantity `json:"target,omitempty"`
}

// FormatNote returns the resize as a short phrase, such as "resize to 9Gi pending".
func (r *Resize) FormatNote() string {
	note := "resize"
	if r.Target != nil {
		note += " to " + size.FromQuantity(r.Target).String()
	}
	switch r.Reason {
	case v1alpha1.ReasonResizeInProgress:
		return note + " in progress"
	case v1alpha1.ReasonResizeInfeasible:
		return note + " infeasible"
	default:
		return note + " pending"
	}
}

// findPodResize returns the incomplete resize of pod, or nil.
func findPodResize(pod *corev1.Pod) *Resize {
	condition := request.FindResizedCondition(pod)
	if condition == nil || condition.Status == corev1.ConditionTrue {
		return nil
	}
	return &Resize{Reason: condition.Reason, Message: condition.Message}
}

// findContainerResize returns the incomplete resize of one container of a tenant, or nil. The condition covers the
// whole pod, so it applies to every container unless the targets show which containers are being resized.
func findContainerResize(pod *corev1.Pod, containerName string) *Resize {
	resize := findPodResize(pod)
	if resize == nil {
		return nil
	}
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	if err != nil {
		return resize
	}
	hasOtherTarget := false
	for index := range record.Grants {
		granted := &record.Grants[index]
		target := findResizeTarget(pod, granted)
		if target == granted.VRAM {
			continue
		}
		if granted.Container == containerName {
			resize.Target = new(target.Quantity())
			return resize
		}
		hasOtherTarget = true
	}
	if hasOtherTarget {
		return nil
	}
	return resize
}

// findResizeTarget returns the budget that the pod's annotation or a shrink in progress sets for granted. Without
// either, it returns the present budget.
func findResizeTarget(pod *corev1.Pod, granted *grant.Grant) size.Bytes {
	budget, err := request.ParseBudget(pod, granted.Container)
	if err == nil && budget.Override > 0 {
		return budget.Override
	}
	return granted.TargetVRAM()
}

// findCurrentCap returns the cap that the agent reports for a burstable container on card, or nil.
func findCurrentCap(card *v1alpha1.GPUCard, podUID types.UID, containerName string) *resource.Quantity {
	for _, applied := range card.Status.Budgets {
		if applied.PodUID == podUID && applied.Container == containerName {
			return applied.Cap
		}
	}
	return nil
}

// addResizes sets the Resize of each of usages whose pod is among pods.
func addResizes(usages []Usage, pods []corev1.Pod) {
	resizingPods := indexResizingPods(listPointers(pods))
	for index := range usages {
		usage := &usages[index]
		if pod := resizingPods[usage.PodUID]; pod != nil && !usage.Ungranted {
			usage.Resize = findContainerResize(pod, usage.Container)
		}
	}
}

// indexResizingPods returns those of pods that have an incomplete resize, by UID.
func indexResizingPods(pods []*corev1.Pod) map[types.UID]*corev1.Pod {
	resizingPods := map[types.UID]*corev1.Pod{}
	for _, pod := range pods {
		if findPodResize(pod) != nil {
			resizingPods[pod.UID] = pod
		}
	}
	return resizingPods
}

// listElasticNotes describes the limits and caps of a pod's burstable containers on one card, what they borrow, and the
// pod's incomplete resize. resizingPod is nil if the pod has none.
func listElasticNotes(
	card *state.CardSnapshot, object *v1alpha1.GPUCard, allocation *state.CardAllocation, resizingPod *corev1.Pod,
) []string {
	var notes []string
	for _, granted := range allocation.ListGrantsOnCard(card.Name) {
		// listAllocationNotes has the limits of a pod with several grants.
		prefix := granted.Container + " "
		if len(allocation.Grants) == 1 {
			prefix = ""
			if granted.IsBurstable() {
				notes = append(notes, "up to "+granted.BurstLimit.String())
			}
		}
		if maxBurst := card.ComputeMaxBurst(&granted); maxBurst < granted.BurstLimit {
			notes = append(notes, fmt.Sprintf("%sat most %s beside the other budgets", prefix, maxBurst))
		}
		if currentCap := findCurrentCap(object, allocation.PodUID, granted.Container); currentCap != nil {
			notes = append(notes, prefix+"cap "+size.FromQuantity(currentCap).String())
		}
		if resizingPod == nil {
			continue
		}
		if resize := findContainerResize(resizingPod, granted.Container); resize != nil {
			notes = append(notes, prefix+resize.FormatNote())
		}
	}
	if allocation.BorrowedVRAM > 0 {
		notes = append(notes, allocation.BorrowedVRAM.String()+" borrowed")
	}
	return notes
}

// ContainerCap is the current cap of a burstable container on one card.
type ContainerCap struct {
	Container string            `json:"container"`
	Card      string            `json:"card"`
	Cap       resource.Quantity `json:"cap"`
}

// readCurrentCaps returns the caps that the agent reports for the burstable grants of a tenant. If the user may not
// read GPUCards, it returns none.
func (r *Reader) readCurrentCaps(ctx context.Context, pod *corev1.Pod, grants []grant.Grant) ([]ContainerCap, error) {
	record := grant.Record{Grants: grants}
	if !record.HasBurstableGrant() {
		return nil, nil
	}
	cards, err := r.listCards(ctx, []string{pod.Spec.NodeName})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var caps []ContainerCap
	for index := range cards {
		card := &cards[index]
		for _, granted := range record.ListGrantsOnCard(card.Name) {
			if currentCap := findCurrentCap(card, pod.UID, granted.Container); currentCap != nil {
				caps = append(caps, ContainerCap{Container: granted.Container, Card: card.Name, Cap: *currentCap})
			}
		}
	}
	return caps, nil
}
