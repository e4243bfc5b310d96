package view

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/berth-sh/berth/pkg/view/watchcache"
)

// The field selectors of the events that concern cards. A pod that fails to schedule has no card.
const (
	cardEventSelector   = "involvedObject.kind=GPUCard"
	tenantEventSelector = "involvedObject.kind=Pod,type=Warning,reason!=FailedScheduling"
)

// Event is an event of a card or of one of its tenants.
type Event struct {
	// LastSeenAt is the time of the latest occurrence.
	LastSeenAt time.Time
	IsWarning  bool
	Reason     string
	Message    string
	// Namespace and PodName are empty for an event of the card itself.
	Namespace string
	PodName   string
}

// ReadCardEvents returns the events of a card and the warnings of its tenants, newest first.
func (r *Reader) ReadCardEvents(ctx context.Context, card *Card) ([]Event, error) {
	cardEvents, err := r.listEvents(ctx, metav1.NamespaceAll, cardEventSelector)
	if err != nil {
		return nil, err
	}
	podEvents, err := r.listEvents(ctx, metav1.NamespaceAll, tenantEventSelector)
	if err != nil {
		return nil, err
	}
	var events []Event
	for _, object := range slices.Concat(cardEvents, podEvents) {
		if concernsCard(&object.InvolvedObject, card) {
			events = append(events, newEvent(object))
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return b.LastSeenAt.Compare(a.LastSeenAt) })
	return events, nil
}

// listEvents returns the events in namespace that match fieldSelector. A cluster has too many to cache them all.
// The caller must not modify them.
func (r *Reader) listEvents(ctx context.Context, namespace, fieldSelector string) ([]*corev1.Event, error) {
	client := r.clients.Kubernetes.CoreV1().Events(namespace)
	if r.cache == nil {
		return listPages[corev1.Event](ctx, "events", client.List, fields.ParseSelectorOrDie(fieldSelector))
	}
	key := watchcache.Key{Resource: "events", Namespace: namespace, FieldSelector: fieldSelector}
	return r.listCached[corev1.Event](ctx, key, newSource(client))
}

func concernsCard(subject *corev1.ObjectReference, card *Card) bool {
	if subject.Kind == "GPUCard" {
		return subject.Name == card.Name
	}
	return slices.ContainsFunc(card.Allocations, func(allocation Allocation) bool {
		return allocation.IsBound && allocation.Namespace == subject.Namespace && allocation.PodName == subject.Name
	})
}

func newEvent(object *corev1.Event) Event {
	event := Event{
		IsWarning: object.Type == corev1.EventTypeWarning,
		Reason:    object.Reason,
		Message:   object.Message,
	}
	if object.InvolvedObject.Kind == "Pod" {
		event.Namespace = object.InvolvedObject.Namespace
		event.PodName = object.InvolvedObject.Name
	}
	// The events.k8s.io API sets series and eventTime, and the core API sets lastTimestamp.
	switch {
	case object.Series != nil:
		event.LastSeenAt = object.Series.LastObservedTime.Time
	case !object.LastTimestamp.IsZero():
		event.LastSeenAt = object.LastTimestamp.Time
	case !object.EventTime.IsZero():
		event.LastSeenAt = object.EventTime.Time
	default:
		event.LastSeenAt = object.CreationTimestamp.Time
	}
	return event
}
