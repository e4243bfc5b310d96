// Package eventhandler adapts controller-runtime's watch events to one function of the old and the new object.
package eventhandler

import (
	"context"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Queue is the work queue of a reconciler.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// New returns a handler that calls onChange for each event. oldObject is nil for a creation, and newObject is nil for
// a deletion.
func New[T client.Object](onChange func(oldObject, newObject T, queue Queue)) handler.EventHandler {
	var nilObject T
	return handler.Funcs{
		CreateFunc: func(_ context.Context, created event.CreateEvent, queue Queue) {
			onChange(nilObject, created.Object.(T), queue)
		},
		UpdateFunc: func(_ context.Context, updated event.UpdateEvent, queue Queue) {
			onChange(updated.ObjectOld.(T), updated.ObjectNew.(T), queue)
		},
		DeleteFunc: func(_ context.Context, deleted event.DeleteEvent, queue Queue) {
			onChange(deleted.Object.(T), nilObject, queue)
		},
	}
}
