package cardsync

import (
	"maps"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/berth-sh/berth/pkg/agent"
)

// agentSet holds the agent of each node, and merges the agents' change notifications into one channel. It is safe for
// concurrent use.
type agentSet struct {
	// changedNodes receives the name of a node whose agent has something new to publish.
	changedNodes chan event.TypedGenericEvent[string]
	// done stops the forwarding of all notifications when it is closed.
	done <-chan struct{}

	mu sync.Mutex
	// entries is keyed by node name.
	entries map[string]agentEntry
}

type agentEntry struct {
	agent NodeAgent
	// replaced is closed when the node gets another agent, or is removed.
	replaced chan struct{}
}

func newAgentSet(done <-chan struct{}) *agentSet {
	return &agentSet{
		changedNodes: make(chan event.TypedGenericEvent[string]),
		done:         done,
		entries:      map[string]agentEntry{},
	}
}

// get returns the agent of a node, or nil.
func (s *agentSet) get(nodeName string) NodeAgent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries[nodeName].agent
}

// listNodeNames returns the names of the nodes that have an agent, in no particular order.
func (s *agentSet) listNodeNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.entries))
}

func (s *agentSet) set(nodeName string, nodeAgent NodeAgent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old, exists := s.entries[nodeName]; exists {
		close(old.replaced)
	}
	entry := agentEntry{agent: nodeAgent, replaced: make(chan struct{})}
	s.entries[nodeName] = entry
	go s.forwardChanges(nodeName, entry)
}

func (s *agentSet) remove(nodeName string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old, exists := s.entries[nodeName]; exists {
		close(old.replaced)
		delete(s.entries, nodeName)
	}
}

// forwardChanges sends nodeName to changedNodes for each notification of entry's agent, at most once in every
// agent.BatchInterval.
func (s *agentSet) forwardChanges(nodeName string, entry agentEntry) {
	for {
		select {
		case <-entry.agent.Changed():
		case <-entry.replaced:
			return
		case <-s.done:
			return
		}
		select {
		case s.changedNodes <- event.TypedGenericEvent[string]{Object: nodeName}:
			time.Sleep(agent.BatchInterval)
		case <-s.done:
			return
		}
	}
}
