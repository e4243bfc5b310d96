package agent

import (
	"reflect"
	"sync"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/clocklock"
	"github.com/berth-sh/berth/pkg/agent/memorylimit"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/statefile"
	"github.com/berth-sh/berth/pkg/agent/throttle"
)

// StateFileName is the name of the agent's state file in Options.StateDir.
const StateFileName = "tenants.json"

// storedState is the content of the state file. It lets a restarted agent serve containers before it has reached the
// API server. The JSON keys must not change, because unknown keys are dropped without an error. All maps are keyed by
// GPUCard name.
type storedState struct {
	Tenants        []model.Tenant                   `json:"tenants,omitempty"`
	Settings       map[string]model.Settings        `json:"settings,omitempty"`
	LimitedCgroups []memorylimit.Cgroup             `json:"capped,omitempty"`
	Recoveries     map[string]*v1alpha1.Recovery    `json:"recoveries,omitempty"`
	Calibrations   map[string]throttle.Calibration  `json:"learned,omitempty"`
	ClockLimits    map[string]clocklock.SavedLimits `json:"pins,omitempty"`
	// RequiresGrants is whether the access policy is enforced.
	RequiresGrants bool `json:"requiresGrants,omitempty"`
}

// CheckStateFile returns an error if this agent cannot load the state file in stateDir. It does not modify the file.
func CheckStateFile(stateDir string) error {
	_, err := statefile.File[storedState]{Dir: stateDir, Name: StateFileName}.Read()
	return err
}

// stateWriter writes the state file when its content has changed.
type stateWriter struct {
	file statefile.File[storedState]

	// mu is held while the state is collected and written, so that older state never overwrites newer state.
	mu          sync.Mutex
	lastWritten storedState
}

func newStateWriter(stateDir string) *stateWriter {
	return &stateWriter{file: statefile.File[storedState]{Dir: stateDir, Name: StateFileName}}
}

// writeIfChanged writes the result of collect, unless it equals the state that was last written.
func (w *stateWriter) writeIfChanged(collect func() storedState) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	current := collect()
	if reflect.DeepEqual(current, w.lastWritten) {
		return nil
	}
	if err := w.file.Save(current); err != nil {
		return err
	}
	w.lastWritten = current
	return nil
}

// saveState removes the terminated tenants from the admission manager, and then writes the state of all managers to
// the state file if that state has changed. It logs and returns any error.
func (a *Agent) saveState() error {
	a.admission.RemoveTerminated()
	err := a.state.writeIfChanged(a.collectState)
	if err != nil {
		a.opts.Logger.Error(err, "Failed to write the state file")
	}
	return err
}

func (a *Agent) collectState() storedState {
	return storedState{
		Tenants:        a.admission.ListTenants(),
		Settings:       a.cards.AllSettings(),
		LimitedCgroups: a.memoryLimits.ListCgroups(),
		Recoveries:     a.recovery.ListRecoveries(),
		Calibrations:   a.throttle.ListCalibrations(),
		ClockLimits:    a.clockLocks.ListSavedLimits(),
		RequiresGrants: a.accessPolicy.IsEnforced(),
	}
}
