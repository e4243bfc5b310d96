package controllertest

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/pkg/kube/eventhandler"
)

// RecordingQueue is an eventhandler.Queue that supports only Add and AddAfter.
type RecordingQueue struct {
	eventhandler.Queue
	// Delays has the delay of each added request, in order.
	Delays []time.Duration
}

// Add records a delay of 0.
func (q *RecordingQueue) Add(request reconcile.Request) {
	q.AddAfter(request, 0)
}

// AddAfter records delay.
func (q *RecordingQueue) AddAfter(_ reconcile.Request, delay time.Duration) {
	q.Delays = append(q.Delays, delay)
}
