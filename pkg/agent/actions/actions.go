// Package actions logs and counts the changes that the agent makes to a node. The counts are exported as the metric
// berth_agent_actions_total.
package actions

import (
	"maps"
	"sync"

	"github.com/go-logr/logr"
)

// Action is a kind of change. Its value appears as "action" in logs and metric labels.
type Action string

// The actions of the agent.
const (
	AdmitPod           Action = "admit_pod"
	SetMemoryLimit     Action = "set_memory_limit"
	RemoveMemoryLimit  Action = "remove_memory_limit"
	CreateMIGInstance  Action = "create_mig_instance"
	DestroyMIGInstance Action = "destroy_mig_instance"
	StopContainer      Action = "stop_container"
	ResetCard          Action = "reset_card"
	LockClock          Action = "lock_clock"
	UnlockClock        Action = "unlock_clock"
)

// logLevel returns the verbosity at which a successful action is logged. Actions that disrupt workloads are always
// logged.
func (a Action) logLevel() int {
	if a == StopContainer || a == ResetCard {
		return 0
	}
	return 2
}

// Count is the number of attempts of one Action, by result.
type Count struct {
	Successes int
	Errors    int
}

// Recorder logs and counts actions. It is safe for concurrent use.
type Recorder struct {
	logger logr.Logger

	mu     sync.Mutex
	counts map[Action]Count
}

// NewRecorder returns a Recorder that writes to logger. Every count starts at 0, so that each metric series exists
// before its first increase.
func NewRecorder(logger logr.Logger) *Recorder {
	return &Recorder{
		logger: logger.WithCallDepth(1),
		counts: map[Action]Count{
			AdmitPod:           {},
			SetMemoryLimit:     {},
			RemoveMemoryLimit:  {},
			CreateMIGInstance:  {},
			DestroyMIGInstance: {},
			StopContainer:      {},
			ResetCard:          {},
			LockClock:          {},
			UnlockClock:        {},
		},
	}
}

// Record logs and counts one attempt of action, which failed if err is not nil. keysAndValues are added to the log
// entry.
func (r *Recorder) Record(action Action, err error, keysAndValues ...any) {
	r.increment(action, err)
	keysAndValues = append([]any{"action", action}, keysAndValues...)
	if err != nil {
		r.logger.Error(err, "Action failed", keysAndValues...)
		return
	}
	r.logger.V(action.logLevel()).Info("Action succeeded", keysAndValues...)
}

func (r *Recorder) increment(action Action, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := r.counts[action]
	if err != nil {
		count.Errors++
	} else {
		count.Successes++
	}
	r.counts[action] = count
}

// Counts returns a copy of the counts of all actions.
func (r *Recorder) Counts() map[Action]Count {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}
