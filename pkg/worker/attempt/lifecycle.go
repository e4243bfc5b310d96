package attempt

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/worker/jobspec"
)

// Launch begins a new attempt of a Job. spec is the Job's at generation, and record has the grants for it.
func Launch(ctx context.Context, deps *Dependencies, record Record, spec *jobspec.Spec, generation int64) *Attempt {
	return start(ctx, deps, State{Record: record, IsPending: true}, func(a *Attempt) error {
		environment, err := spec.ResolveEnvironment(jobspec.EnvironmentSources{
			WorkerName: deps.Cluster.WorkerName(),
			ReadConfigMap: func(name string) (map[string]string, error) {
				return deps.Cluster.ReadConfigMap(ctx, record.Namespace, name)
			},
			ReadSecret: func(name string) (map[string]string, error) {
				return deps.Cluster.ReadSecret(ctx, record.Namespace, name)
			},
		})
		if err != nil {
			return err
		}
		encodedJob, err := a.claimJob(ctx, generation)
		if err != nil {
			return ignoreNotClaimable(err)
		}
		if err := jobspec.CheckFields(encodedJob); err != nil {
			a.finish(ctx, newRejection(err))
			return nil
		}
		return a.runContainer(ctx, spec, environment)
	})
}

// Reject claims a Job only to fail it, because no worker can honor the spec that it has at generation.
func Reject(ctx context.Context, deps *Dependencies, record Record, generation int64, cause error) *Attempt {
	return start(ctx, deps, State{Record: record}, func(a *Attempt) error {
		if _, err := a.claimJob(ctx, generation); err != nil {
			return ignoreNotClaimable(err)
		}
		a.finish(ctx, newRejection(cause))
		return nil
	})
}

// Release returns a Job to the queue that this worker has claimed, but for which it has no container.
func Release(ctx context.Context, deps *Dependencies, record Record) *Attempt {
	return start(ctx, deps, State{Record: record}, func(a *Attempt) error {
		a.finish(ctx, newInterruption("the worker has no container for its claim"))
		return nil
	})
}

// Adopt continues the attempt of a container that an earlier process of the worker created.
func Adopt(ctx context.Context, deps *Dependencies, record Record, containerID string) *Attempt {
	return start(ctx, deps, State{Record: record}, func(a *Attempt) error {
		a.logger.Info("Adopting a container", "attempt", record.Number, "containerID", containerID)
		watchCtx, stopWatching := context.WithCancel(ctx)
		defer stopWatching()
		go a.watchJob(watchCtx)
		result := a.superviseContainer(ctx, containerID)
		stopWatching()
		a.finishAndCleanUp(ctx, result)
		return nil
	})
}

// runContainer runs the container of a claimed Job to its end, and returns State.WorkerErr.
func (a *Attempt) runContainer(ctx context.Context, spec *jobspec.Spec, environment map[string]string) error {
	watchCtx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	go a.watchJob(watchCtx)

	containerID, err := a.startContainer(ctx, spec, environment)
	if err == nil {
		result := a.superviseContainer(ctx, containerID)
		stopWatching()
		a.finishAndCleanUp(ctx, result)
		return nil
	}
	stopWatching()
	result, workerErr := a.classifyStartError(ctx, err)
	// The start may have succeeded without a response, and no container may run once the Job is back in the queue.
	// An engine that stays unavailable must not keep the Job, though. Its container is adopted as stale later.
	state := a.State()
	if ctx.Err() == nil {
		if err := a.deps.Engine.RemoveContainer(ctx, state.getContainerName()); err != nil {
			a.logger.Error(err, "Failed to remove a container that did not start")
		}
	}
	a.finishAndCleanUp(ctx, result)
	return workerErr
}

// classifyStartError returns the result of an attempt whose container did not start, and State.WorkerErr. The failure
// uses a retry only if the worker's cards, disks and engine are working.
func (a *Attempt) classifyStartError(ctx context.Context, err error) (result workerjob.Result, workerErr error) {
	if stop := a.State().Stop; stop != nil {
		return newInterruption(stop.Message), nil
	}
	if isWorkstationFault(err) {
		return newInterruption(err.Error()), err
	}
	if _, engineErr := a.deps.Engine.Describe(ctx); engineErr != nil {
		a.deps.OnEngineError()
		return newInterruption(err.Error()), err
	}
	return workerjob.Result{Outcome: workerjob.OutcomeFailed, Message: err.Error(), Logs: []byte(err.Error() + "\n")}, nil
}

// isWorkstationFault reports whether an error of startContainer would not occur on another worker.
func isWorkstationFault(err error) bool {
	// The Engine API returns only the text of an errno.
	isDiskFull := strings.Contains(strings.ToLower(err.Error()), syscall.ENOSPC.Error())
	return isDiskFull || errors.Is(err, errCardUnavailable) || errors.Is(err, errDirectoryMissing)
}

// finishAndCleanUp writes result, and then removes the container and the files of the attempt. If the worker is exiting,
// it leaves all three to the next process.
func (a *Attempt) finishAndCleanUp(ctx context.Context, result workerjob.Result) {
	if ctx.Err() != nil {
		return
	}
	state := a.State()
	a.deps.Cards.Release(ctx, state.Pod())
	if !a.finish(ctx, result) {
		return
	}
	isRemoved := a.retryUntilSuccess(ctx, "removing the container", func() error {
		return a.deps.Engine.RemoveContainer(ctx, state.getContainerName())
	})
	if !isRemoved {
		return
	}
	if err := a.deps.StateDir.RemoveAttempt(state.Grant.PodUID); err != nil {
		a.logger.Error(err, "Failed to remove the files of an attempt")
	}
}

// finish writes result, and reports whether the write was committed or has become unnecessary before ctx ended.
func (a *Attempt) finish(ctx context.Context, result workerjob.Result) bool {
	a.updateState(func(state *State) { state.IsOccupying = false })
	var isWritten bool
	isDone := a.retryUntilSuccess(ctx, "writing the attempt's result", func() (err error) {
		isWritten, err = a.writeResult(ctx, result)
		return err
	})
	if isWritten {
		eventType := corev1.EventTypeWarning
		if result.Outcome == workerjob.OutcomeSucceeded || result.Outcome == workerjob.OutcomeInterrupted {
			eventType = corev1.EventTypeNormal
		}
		token := a.getToken()
		a.recordEvent(eventType, "Attempt"+string(result.Outcome),
			fmt.Sprintf("Attempt %d on worker %s ended: %s", token.Number, token.Worker, result.Message))
	}
	return isDone
}

func newRejection(cause error) workerjob.Result {
	return workerjob.Result{Outcome: workerjob.OutcomeRejected, Message: "a worker cannot run this Job: " + cause.Error()}
}

func newInterruption(message string) workerjob.Result {
	return workerjob.Result{Outcome: workerjob.OutcomeInterrupted, Message: message}
}

func ignoreNotClaimable(err error) error {
	if errors.Is(err, workerjob.ErrNotClaimable) {
		return nil
	}
	return fmt.Errorf("claiming the Job: %w", err)
}
