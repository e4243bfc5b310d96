// Package containerstore mirrors the container runtime: the state of the connection and every container on the node,
// with or without a grant. It also stops containers on behalf of the other managers.
package containerstore

import (
	"context"
	"maps"
	"sync"

	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// Store is safe for concurrent use. It calls no other manager while it holds its lock.
type Store struct {
	recordEvent func(model.PodEvent)
	beforeStop  func(context.Context, model.PodContainer)
	actions     *actions.Recorder

	mu      sync.Mutex
	runtime model.Runtime
	// containers is keyed by container ID, and is nil until the first call to Synchronize. A stopped container is kept
	// until the runtime removes it, because its processes may be slow to release a card.
	containers map[string]*entry
}

type entry struct {
	model.PodContainer
	// isStopping is true once StopAsync has accepted a request for the container.
	isStopping bool
}

// New returns a Store that is not connected. recordEvent receives an event for each container that is stopped.
// beforeStop is called before the runtime is asked to stop a container, and must limit its own duration.
func New(recordEvent func(model.PodEvent), beforeStop func(context.Context, model.PodContainer), recorder *actions.Recorder) *Store {
	return &Store{recordEvent: recordEvent, beforeStop: beforeStop, actions: recorder}
}

// Synchronize marks runtime as connected, and replaces all containers with those of runningPods.
func (s *Store) Synchronize(runtime model.Runtime, runningPods []model.RunningPod) {
	containers := map[string]*entry{}
	for _, running := range runningPods {
		for _, container := range running.Containers {
			containers[container.ID] = &entry{PodContainer: model.NewPodContainer(running.Pod, container)}
		}
	}
	runtime.Connected = true

	s.mu.Lock()
	defer s.mu.Unlock()
	s.runtime = runtime
	s.containers = containers
}

// MarkDisconnected records that the connection to the runtime failed with cause. The containers are kept.
func (s *Store) MarkDisconnected(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runtime.Connected = false
	s.runtime.ConnectionErr = cause
}

// Runtime returns the runtime and the state of the connection to it.
func (s *Store) Runtime() model.Runtime {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runtime
}

// IsConnected reports whether the runtime is connected.
func (s *Store) IsConnected() bool {
	return s.Runtime().Connected
}

// HasSynced reports whether the runtime has listed its containers at least once.
func (s *Store) HasSynced() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.containers != nil
}

// Add adds a running container. It has no effect before the first call to Synchronize, which lists the container.
func (s *Store) Add(container model.PodContainer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.containers != nil {
		s.containers[container.ID] = &entry{PodContainer: container}
	}
}

// Find returns the container with containerID, and whether it exists.
func (s *Store) Find(containerID string) (model.PodContainer, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	container, exists := s.containers[containerID]
	if !exists {
		return model.PodContainer{}, false
	}
	return container.PodContainer, true
}

// ListRunningWithGrants returns the running containers that have at least one grant, in no particular order.
func (s *Store) ListRunningWithGrants() []model.PodContainer {
	s.mu.Lock()
	defer s.mu.Unlock()
	var containers []model.PodContainer
	for _, container := range s.containers {
		if !container.Stopped && len(container.Grants) > 0 {
			containers = append(containers, container.PodContainer)
		}
	}
	return containers
}

// ListRunningOnCard returns the running containers that have a budget on a card, in no particular order.
func (s *Store) ListRunningOnCard(cardName string) []model.PodContainer {
	s.mu.Lock()
	defer s.mu.Unlock()
	var containers []model.PodContainer
	for _, container := range s.containers {
		if !container.Stopped && container.SumBudget(cardName) > 0 {
			containers = append(containers, container.PodContainer)
		}
	}
	return containers
}

// MarkStopped records that a container has stopped, and reports whether the container exists and has grants.
func (s *Store) MarkStopped(containerID string) (hasGrants bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	container, exists := s.containers[containerID]
	if !exists {
		return false
	}
	container.Stopped = true
	return len(container.Grants) > 0
}

// MarkSandboxStopped records that all containers of a sandbox have stopped.
func (s *Store) MarkSandboxStopped(sandboxID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, container := range s.containers {
		if container.Pod.SandboxID == sandboxID {
			container.Stopped = true
		}
	}
}

// Remove removes a container.
func (s *Store) Remove(containerID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.containers, containerID)
}

// RemoveSandbox removes all containers of a sandbox.
func (s *Store) RemoveSandbox(sandboxID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.containers, func(_ string, container *entry) bool { return container.Pod.SandboxID == sandboxID })
}
