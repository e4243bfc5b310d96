package miginstances

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/statefile"
)

// journal is the write-ahead record of the instances that the agent has created or borrowed on one card. A borrowed
// instance is a foreign one, created outside Berth, that a pod uses and that the agent never destroys. A journal is not
// safe for concurrent use.
type journal struct {
	file  statefile.File[journalState]
	state journalState
}

// journalState is the content of mig-<address>.json. The JSON keys must not change.
type journalState struct {
	// BootID identifies the boot during which the entries were written. No instance survives a reboot, so an instance
	// that exists in a later boot is foreign even if it matches an entry.
	BootID  string         `json:"boot"`
	Entries []journalEntry `json:"instances"`
}

type journalEntry struct {
	Placement v1alpha1.MIGInstance `json:"at"`
	// InstanceID is empty while the instance is being created.
	InstanceID string `json:"id,omitempty"`
	// Destroying is set before the instance is destroyed. The instance loses its ID partway through its destruction.
	Destroying bool `json:"destroying,omitempty"`
	// Owned is false for a foreign instance that a pod has borrowed.
	Owned  bool      `json:"owned,omitempty"`
	PodUID types.UID `json:"pod,omitempty"`
}

// isReady reports whether the instance is completely created and is not being destroyed.
func (e *journalEntry) isReady() bool {
	return e.InstanceID != "" && !e.Destroying
}

// matchesID reports whether an instance at the entry's placement that has instanceID is the recorded instance, and not
// a replacement.
func (e *journalEntry) matchesID(instanceID string) bool {
	isBeingCreated := e.InstanceID == ""
	isPartlyDestroyed := e.Destroying && instanceID == ""
	return isBeingCreated || isPartlyDestroyed || e.InstanceID == instanceID
}

// openJournal reads the journal of the card at cardAddress. Together with an error it returns an empty journal, which
// can be used: all existing instances then count as foreign, and none is destroyed.
func openJournal(stateDir, cardAddress, bootID string) (*journal, error) {
	file := statefile.File[journalState]{Dir: stateDir, Name: "mig-" + cardAddress + ".json"}
	state, err := file.Load()
	if state.BootID != bootID {
		state = journalState{BootID: bootID}
	}
	return &journal{file: file, state: state}, err
}

func (j *journal) listEntries() []journalEntry {
	return slices.Clone(j.state.Entries)
}

func (j *journal) findEntry(placement v1alpha1.MIGInstance) (entry journalEntry, exists bool) {
	for _, entry := range j.state.Entries {
		if entry.Placement == placement {
			return entry, true
		}
	}
	return journalEntry{}, false
}

// putEntry adds entry, replacing any entry with the same placement.
func (j *journal) putEntry(entry journalEntry) error {
	if slices.Contains(j.state.Entries, entry) {
		return nil
	}
	return j.commit(append(j.listEntriesExcept(entry.Placement), entry))
}

func (j *journal) deleteEntry(placement v1alpha1.MIGInstance) error {
	return j.commit(j.listEntriesExcept(placement))
}

func (j *journal) listEntriesExcept(placement v1alpha1.MIGInstance) []journalEntry {
	return slices.DeleteFunc(j.listEntries(), func(entry journalEntry) bool { return entry.Placement == placement })
}

// commit replaces the entries on disk, and only then in memory.
func (j *journal) commit(entries []journalEntry) error {
	state := journalState{BootID: j.state.BootID, Entries: entries}
	if err := j.file.Save(state); err != nil {
		return fmt.Errorf("writing the journal: %w", err)
	}
	j.state = state
	return nil
}
