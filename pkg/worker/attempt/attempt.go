// Package attempt runs one attempt of a Job: it claims the Job, starts the container, stops the container when it must,
// and writes the result.
//
// A container is removed only after its result has been written, and every write is fenced by the attempt's number. A
// worker that is killed at any point therefore finds either the container or a claim without one, and the Job's status
// counts each attempt at most once.
package attempt

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/worker/capacity"
	"github.com/berth-sh/berth/pkg/worker/cards"
	"github.com/berth-sh/berth/pkg/worker/cluster"
	"github.com/berth-sh/berth/pkg/worker/config"
	"github.com/berth-sh/berth/pkg/worker/engine"
	"github.com/berth-sh/berth/pkg/worker/statedir"
)

// retryInterval is the time between two tries of a request to the engine or the API server.
const retryInterval = time.Second

// Dependencies are shared by all attempts of a worker.
type Dependencies struct {
	Config   *config.Config
	Cluster  *cluster.Client
	Engine   *engine.Engine
	Cards    *cards.Manager
	StateDir statedir.Dir
	BootID   string
	// OnChange is called when the State of an attempt has changed, and OnEngineError when a request to the engine has
	// failed. Neither may block.
	OnChange      func()
	OnEngineError func()
}

// State is the part of an attempt that changes.
type State struct {
	Record
	// IsOccupying is true while the attempt's grants are unavailable to other Jobs.
	IsOccupying bool
	// IsPending is true until the worker has decided to start the container, as it is while the image is being pulled.
	IsPending bool
	// IsRunning is true once the container has started.
	IsRunning bool
	// Stop is nil unless the attempt has been asked to stop.
	Stop *statedir.Stop
	// IsDone is true once the attempt has ended, and has no container.
	IsDone bool
	// WorkerErr is set with IsDone if the worker, not the Job, is the reason why no container ran.
	WorkerErr error
}

// Allocation returns what the attempt occupies while IsOccupying is true.
func (s *State) Allocation() capacity.Allocation {
	return capacity.Allocation{
		JobUID:        s.JobUID,
		Record:        s.Grant,
		Resources:     request.Resources{MilliCPU: s.MilliCPURequest, Memory: s.MemoryRequest},
		Priority:      s.Priority,
		StartedAt:     s.CreatedAt,
		IsTerminating: s.Stop != nil,
	}
}

// Attempt is one attempt of a Job. It runs in its own goroutines, until it is done or the worker exits. Its exported
// methods are safe for concurrent use, and do not block.
type Attempt struct {
	deps   *Dependencies
	logger logr.Logger
	// stopChanged and jobChanged each wake one goroutine.
	stopChanged chan struct{}
	jobChanged  chan struct{}

	mu    sync.Mutex
	state State
	// cancelPull is nil until the image is pulled.
	cancelPull context.CancelFunc
}

// start returns an Attempt that calls run in a new goroutine. run returns State.WorkerErr.
func start(ctx context.Context, deps *Dependencies, initial State, run func(*Attempt) error) *Attempt {
	initial.IsOccupying = len(initial.Grant.Grants) > 0
	a := &Attempt{
		deps:        deps,
		logger:      logr.FromContextOrDiscard(ctx).WithValues("job", initial.NamespacedName()),
		stopChanged: make(chan struct{}, 1),
		jobChanged:  make(chan struct{}, 1),
		state:       initial,
	}
	stop, err := deps.StateDir.LoadStop(initial.Grant.PodUID)
	if err != nil {
		a.logger.Error(err, "Failed to read whether the container was being stopped")
	}
	a.state.Stop = stop
	go func() {
		workerErr := run(a)
		a.updateState(func(state *State) {
			state.IsOccupying = false
			state.IsDone = true
			state.WorkerErr = workerErr
		})
	}()
	return a
}

// State returns a copy of the attempt's state.
func (a *Attempt) State() State {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

func (a *Attempt) updateState(update func(*State)) {
	a.mu.Lock()
	update(&a.state)
	a.mu.Unlock()
	a.deps.OnChange()
}

// NotifyJobChanged makes the attempt check the cached Job for a reason to stop.
func (a *Attempt) NotifyJobChanged() {
	notify(a.jobChanged)
}

// RequestStop gives the container SIGTERM and its grace period. Unless the container has exited already, the Job returns
// to the queue without using a retry. Only the first request has an effect.
func (a *Attempt) RequestStop(message string) {
	a.setStop(workerjob.StopNone, message)
}

// CancelIfPending is RequestStop for an attempt whose container has not been started, and otherwise does nothing.
func (a *Attempt) CancelIfPending(message string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.state.IsPending {
		a.setStopLocked(workerjob.StopNone, message)
	}
}

func (a *Attempt) setStop(reason workerjob.StopReason, message string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.setStopLocked(reason, message)
}

// setStopLocked requests a stop. A stale attempt gets no grace period, even after an earlier request, because it could
// overwrite the checkpoint of the attempt that has replaced it.
func (a *Attempt) setStopLocked(reason workerjob.StopReason, message string) {
	now := time.Now()
	stop := &statedir.Stop{Reason: reason, Message: message, RequestedAt: now, KillAt: now}
	if reason != workerjob.StopStale {
		if a.state.Stop != nil {
			return
		}
		stop.KillAt = stop.KillAt.Add(time.Duration(a.state.GracePeriodSeconds) * time.Second)
	}
	a.state.Stop = stop
	if a.cancelPull != nil {
		a.cancelPull()
	}
	notify(a.stopChanged)
	a.deps.OnChange()
}

func notify(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func (a *Attempt) getToken() workerjob.Attempt {
	state := a.State()
	return state.getToken(a.deps.Cluster.WorkerName())
}

func (a *Attempt) recordEvent(eventType, reason, message string) {
	state := a.State()
	a.logger.Info(message, "reason", reason, "attempt", state.Number)
	a.deps.Cluster.RecordEvent(state.NamespacedName(), state.JobUID, eventType, reason, message)
}

// retryUntilSuccess calls try until it returns nil, and reports whether it did before ctx ended. It logs only the first
// error.
func (a *Attempt) retryUntilSuccess(ctx context.Context, operation string, try func() error) bool {
	for tryCount := 1; ; tryCount++ {
		err := try()
		if ctx.Err() != nil {
			return false
		}
		if err == nil {
			return true
		}
		if tryCount == 1 {
			a.logger.Error(err, "An operation failed; retrying", "operation", operation)
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(retryInterval):
		}
	}
}
