// Package podevents buffers the events that the agent records on pods, so that no manager waits for the API server.
package podevents

import (
	"sync"

	"github.com/go-logr/logr"

	"github.com/berth-sh/berth/pkg/agent/model"
)

// maxRetainedEvents is the number of earlier events that Add keeps. It bounds the queue while the API server is
// unavailable.
const maxRetainedEvents = 256

// Queue is a bounded queue that drops its oldest event when it is full. It is safe for concurrent use.
type Queue struct {
	logger logr.Logger
	onAdd  func()

	mu     sync.Mutex
	events []model.PodEvent
}

// NewQueue returns an empty queue that logs each event to logger and calls onAdd after adding it.
func NewQueue(logger logr.Logger, onAdd func()) *Queue {
	return &Queue{logger: logger, onAdd: onAdd}
}

// Add logs event and appends it to the queue.
func (q *Queue) Add(event model.PodEvent) {
	q.logger.Info("Recording a pod event", "pod", event.Pod, "reason", event.Reason, "message", event.Message)
	q.mu.Lock()
	droppedCount := max(0, len(q.events)-maxRetainedEvents)
	q.events = append(q.events[droppedCount:], event)
	q.mu.Unlock()
	q.onAdd()
}

// Drain removes and returns all events, oldest first.
func (q *Queue) Drain() []model.PodEvent {
	q.mu.Lock()
	defer q.mu.Unlock()
	events := q.events
	q.events = nil
	return events
}
