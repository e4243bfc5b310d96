package budget

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/budgetfile"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/burst"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// entry is the state of one grant that is not a MIG instance. It exists while its pod is a tenant.
type entry struct {
	key      budgetfile.Key
	pod      types.NamespacedName
	grant    grant.Grant
	priority int32
	// revision is the revision of the admitted record, and storedRevision is the latest that is in the state file.
	revision       int64
	storedRevision int64

	// limit is the limit in force. Its Budget is 0 until the grant has been applied for the first time.
	limit model.Limit
	// message explains why limit differs from grant.
	message string
	// isCreated is true between the creation of a container and its start.
	isCreated bool
	// running is nil while the container does not run.
	running *runningContainer
}

// runningContainer is the state of an entry that ends when its container stops.
type runningContainer struct {
	model.PodContainer
	// isCapKnown is false for a container that an earlier run of the agent has capped, until its cap is written again.
	isCapKnown bool
	// used is the container's VRAM in the latest sample.
	used   size.Bytes
	demand burst.Demand
	// desiredCap is the latest result of burst.Divide.
	desiredCap size.Bytes
	reclaim    budgetfile.Reclaim
	// failedCap is the cap that the latest attempt could not lower the container to, and failureCount is the number of
	// consecutive failures that the container's usage does not explain.
	failedCap    size.Bytes
	failureCount int
}

func (e *entry) isBorrower() bool {
	return e.running != nil && e.grant.IsBurstable()
}

// computeLentVRAM returns the part of the cap that is above the admitted budget.
func (e *entry) computeLentVRAM() size.Bytes {
	if !e.isBorrower() {
		return 0
	}
	return max(0, e.limit.Cap-e.grant.VRAM)
}

// isShrinking reports whether the entry is a running fixed container whose shrink target is not in force yet.
func (e *entry) isShrinking() bool {
	if e.running == nil || e.grant.IsBurstable() || e.grant.ShrinkTarget == 0 {
		return false
	}
	if e.running.isCapKnown {
		return e.limit.Cap > e.grant.ShrinkTarget
	}
	return e.limit.Cap == 0 || e.limit.Cap >= e.grant.ShrinkTarget
}

// findEntry returns the entry with key, or nil.
func (c *cardState) findEntry(key budgetfile.Key) *entry {
	index, exists := slices.BinarySearchFunc(c.entries, key, func(e *entry, key budgetfile.Key) int {
		return compareKeys(e.key, key)
	})
	if !exists {
		return nil
	}
	return c.entries[index]
}

func (c *cardState) listBorrowers() []*entry {
	return slices.DeleteFunc(slices.Clone(c.entries), func(e *entry) bool { return !e.isBorrower() })
}

// updateGrants replaces the grants of the entries with those in snapshot, and adds and removes entries accordingly.
func (c *cardState) updateGrants(snapshot *state.CardSnapshot) {
	entries := make([]*entry, 0, len(snapshot.Allocations))
	for _, allocation := range snapshot.Allocations {
		for _, podGrant := range allocation.Grants {
			if podGrant.Card != c.name || podGrant.IsMIG() {
				continue
			}
			key := budgetfile.Key{PodUID: allocation.PodUID, Container: podGrant.Container}
			e := c.findEntry(key)
			if e == nil {
				e = &entry{key: key, pod: types.NamespacedName{Namespace: allocation.Namespace, Name: allocation.Name}}
			}
			e.grant = podGrant
			e.priority = allocation.Record.Priority
			e.revision = allocation.Revision
			e.message = ""
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return compareKeys(a.key, b.key) })
	c.entries = entries
}

// updateContainers links the entries to the running containers. An entry whose container has stopped keeps its budget,
// so that the container can restart at once.
func (c *cardState) updateContainers(containers []model.PodContainer, files *budgetfile.Store) {
	containersByID := make(map[string]*model.PodContainer, len(containers))
	for index := range containers {
		containersByID[containers[index].ID] = &containers[index]
	}
	for _, e := range c.entries {
		if e.running != nil && containersByID[e.running.ID] == nil {
			e.running = nil
			e.limit.Cap = e.limit.Budget
		}
	}
	for _, container := range containers {
		e := c.findEntry(newKey(container.Pod, container.Name))
		if e != nil && e.running == nil {
			e.adoptContainer(container, files.Find(e.key).FindCard(c.name))
		}
	}
}

// adoptContainer links e to a container whose cap is unknown. stored is the card's entry in the container's budget file.
func (e *entry) adoptContainer(container model.PodContainer, stored budgetfile.Card) {
	e.running = &runningContainer{PodContainer: container, reclaim: stored.Reclaim}
	e.isCreated = false
	e.limit.Budget = min(stored.Budget, e.grant.VRAM)
	e.limit.Cap = max(e.limit.Budget, e.grant.BurstLimit)
}

func newKey(pod model.Pod, containerName string) budgetfile.Key {
	return budgetfile.Key{PodUID: pod.Record.PodUID, Container: containerName}
}

func compareKeys(a, b budgetfile.Key) int {
	return cmp.Or(cmp.Compare(a.PodUID, b.PodUID), cmp.Compare(a.Container, b.Container))
}
