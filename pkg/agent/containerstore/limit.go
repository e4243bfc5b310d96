package containerstore

import (
	"maps"

	"github.com/berth-sh/berth/pkg/agent/model"
)

// SetLimit records the limit that is in force for a container on a card. An unknown container is ignored.
func (s *Store) SetLimit(containerID, cardName string, limit model.Limit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	container, exists := s.containers[containerID]
	if !exists || container.Limits[cardName] == limit {
		return
	}
	limits := map[string]model.Limit{}
	maps.Copy(limits, container.Limits)
	limits[cardName] = limit
	container.Limits = limits
}
