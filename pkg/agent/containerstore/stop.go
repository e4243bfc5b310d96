package containerstore

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/model"
)

const (
	// stopTimeout limits one call to the runtime.
	stopTimeout = 30 * time.Second
	// stopRetryDelay is the time after a failed call during which further requests for the container are ignored.
	stopRetryDelay = 30 * time.Second
)

// StopAsync stops a container in a new goroutine, and records the outcome as an event on its pod. It returns false, and
// does nothing, if the container is unknown, has stopped, or is being stopped.
func (s *Store) StopAsync(ctx context.Context, request model.StopRequest) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	container, exists := s.containers[request.ContainerID]
	if !exists || container.Stopped || container.isStopping {
		return false
	}
	container.isStopping = true
	go s.stop(ctx, s.runtime, container.PodContainer, request)
	return true
}

// stop asks runtime to stop container, and records the outcome. It runs without the lock.
func (s *Store) stop(ctx context.Context, runtime model.Runtime, container model.PodContainer, request model.StopRequest) {
	s.beforeStop(ctx, container)
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	err := runtime.StopContainer(ctx, container.ID, request.GracePeriod)
	s.actions.Record(actions.StopContainer, err,
		"pod", container.Pod.NamespacedName, "container", container.Name, "reason", request.Reason)

	outcome := "was stopped"
	if err != nil {
		outcome = fmt.Sprintf("must be stopped, but the attempt failed (%.300s)", err)
		// The caller repeats its request for as long as the cause persists.
		time.AfterFunc(stopRetryDelay, func() { s.clearStopping(container.ID) })
	}
	s.recordEvent(model.PodEvent{
		Pod:     container.Pod.NamespacedName,
		PodUID:  container.Pod.Record.PodUID,
		Type:    corev1.EventTypeWarning,
		Reason:  request.Reason,
		Message: fmt.Sprintf("Container %q %s: %.600s", container.Name, outcome, request.Message),
	})
}

func (s *Store) clearStopping(containerID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if container, exists := s.containers[containerID]; exists {
		container.isStopping = false
	}
}
