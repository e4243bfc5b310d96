package workerjob

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Availability is whether a worker could start a Job, according to the status that the worker last reported. The
// worker itself makes the final decision.
type Availability string

// The values of Availability.
const (
	// Available means that the worker is Ready and has the free VRAM.
	Available Availability = "Available"
	// Busy means that the worker is Ready, and has suitable cards on which too little VRAM is free.
	Busy Availability = "Busy"
	// Unavailable means that the worker is not Ready.
	Unavailable Availability = "Unavailable"
	// Unsuitable means that the worker would not run the Job even if it were Ready and idle.
	Unsuitable Availability = "Unsuitable"
)

// Demand is what a Job requires of a worker.
type Demand struct {
	Namespace    string
	NodeSelector map[string]string
	// Request is never nil.
	Request *request.Request
}

// NewDemand returns the demand of a Job's pod template. Any error is a *request.ValidationError.
func NewDemand(namespace string, template *corev1.PodTemplateSpec) (Demand, error) {
	parsed, err := request.ParseOrEmpty(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
	return Demand{Namespace: namespace, NodeSelector: template.Spec.NodeSelector, Request: parsed}, err
}

// GetReadiness reports whether worker is Ready. If it is not, reason and message come from its Ready condition.
func GetReadiness(worker *v1alpha1.GPUWorker) (isReady bool, reason, message string) {
	condition := meta.FindStatusCondition(worker.Status.Conditions, v1alpha1.ConditionReady)
	if condition == nil {
		return false, v1alpha1.ReasonUnreported, "berth-controller has not evaluated the worker"
	}
	return meta.IsStatusConditionTrue(worker.Status.Conditions, v1alpha1.ConditionReady), condition.Reason, condition.Message
}

// CheckAvailability returns whether worker could start a Job with demand. message completes a sentence whose subject is
// the worker.
func CheckAvailability(worker *v1alpha1.GPUWorker, demand Demand) (availability Availability, message string) {
	if isReady, reason, detail := GetReadiness(worker); !isReady {
		return Unavailable, fmt.Sprintf("is not Ready (%s): %s", reason, detail)
	}
	if !slices.Contains(worker.Status.Namespaces, demand.Namespace) {
		return Unsuitable, "does not run Jobs of namespace " + demand.Namespace
	}
	if !MatchesWorker(demand.NodeSelector, worker) {
		return Unsuitable, "does not match the nodeSelector " + labels.Set(demand.NodeSelector).String()
	}
	cardRequests := demand.Request.ListPeakCardRequests()
	if len(cardRequests) == 0 {
		return Available, "is Ready"
	}
	return checkCards(worker.Status.Cards, demand.Request.Selector, cardRequests[0])
}

// checkCards compares cards with the largest card request of a pod. selector may be nil.
func checkCards(cards []v1alpha1.WorkerCard, selector labels.Selector, cardRequest request.CardRequest) (Availability, string) {
	if cardRequest.Kind == request.KindMIGInstance {
		return Unsuitable, "does not grant MIG instances"
	}
	var freeSizes []size.Bytes
	unsharedCount := 0
	for _, card := range cards {
		isSelected := selector == nil || selector.Matches(labels.Set(card.Labels))
		isTooSmall := card.Hardware.VRAM != nil && size.FromQuantity(card.Hardware.VRAM) < cardRequest.VRAM
		if !card.Healthy || !isSelected || isTooSmall {
			continue
		}
		freeSizes = append(freeSizes, size.FromQuantity(&card.Free))
		if card.Budgeted.IsZero() {
			unsharedCount++
		}
	}
	requestedCards := display.FormatCount(cardRequest.CardCount, "card")
	if len(freeSizes) < cardRequest.CardCount {
		return Unsuitable, fmt.Sprintf("has %s of the requested size and labels, and the Job needs %s",
			display.FormatCount(len(freeSizes), "healthy card"), requestedCards)
	}
	if cardRequest.Kind == request.KindWholeCard && unsharedCount < cardRequest.CardCount {
		return Busy, fmt.Sprintf("has %s without a Job, and the Job needs %s", display.FormatCount(unsharedCount, "card"), requestedCards)
	}
	slices.Sort(freeSizes)
	if free := freeSizes[len(freeSizes)-cardRequest.CardCount]; free < cardRequest.VRAM {
		return Busy, fmt.Sprintf("has %s free, which is %s less than the budget of %s",
			free.FloorString(), (cardRequest.VRAM - free).CeilString(), cardRequest.VRAM.CeilString())
	}
	return Available, "is Ready and has the free VRAM"
}
