package cluster

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	eventSource = "berth-worker"
	// maxQueuedEvents bounds the memory of the events that wait for the API server.
	maxQueuedEvents = 256
)

// RecordEvent queues an event about a Job. It does not block, and drops the event if the queue is full.
func (c *Client) RecordEvent(jobName types.NamespacedName, jobUID types.UID, eventType, reason, message string) {
	now := metav1.Now()
	event := &corev1.Event{
		Namespace:    jobName.Namespace,
		GenerateName: jobName.Name + "-",
		InvolvedObject: corev1.ObjectReference{
			APIVersion: batchv1.SchemeGroupVersion.String(),
			Kind:       "Job",
			Namespace:  jobName.Namespace,
			Name:       jobName.Name,
			UID:        jobUID,
		},
		Type:           eventType,
		Reason:         reason,
		Message:        fmt.Sprintf("%.1000s", message),
		Source:         corev1.EventSource{Component: eventSource, Host: c.workerName},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	select {
	case c.events <- event:
	default:
	}
}

func (c *Client) sendEvents(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-c.events:
			err := c.core.Post().Timeout(requestTimeout).Namespace(event.Namespace).Resource("events").Body(event).Do(ctx).Error()
			if err != nil {
				logr.FromContextOrDiscard(ctx).Error(err, "Failed to record an event", "reason", event.Reason, "message", event.Message)
			}
		}
	}
}
