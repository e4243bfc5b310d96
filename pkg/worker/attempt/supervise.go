package attempt

import (
	"context"
	"fmt"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/worker/engine"
)

// superviseContainer waits until the container does not run, stops it on request, and returns the attempt's result. The
// result is meaningless if ctx has ended.
func (a *Attempt) superviseContainer(ctx context.Context, containerID string) workerjob.Result {
	signalCtx, stopSignaling := context.WithCancel(ctx)
	signalingDone := make(chan struct{})
	go func() {
		defer close(signalingDone)
		a.sendStopSignals(signalCtx, containerID)
	}()
	containerState := a.waitUntilNotRunning(ctx, containerID)
	stopSignaling()
	<-signalingDone
	if !containerState.HasExited {
		// The engine may still be starting the container for a process of the worker that was killed.
		a.retryUntilSuccess(ctx, "removing the container", func() error { return a.deps.Engine.RemoveContainer(ctx, containerID) })
	}

	state := a.State()
	result := state.computeResult(containerState, a.deps.BootID)
	if result.Outcome != workerjob.OutcomeSucceeded {
		var err error
		if result.Logs, err = a.deps.Engine.ReadLogTail(ctx, containerID); err != nil {
			result.Logs = []byte(err.Error() + "\n")
		}
	}
	return result
}

// computeResult returns the result of an attempt whose container does not run.
func (s *State) computeResult(containerState engine.State, currentBootID string) workerjob.Result {
	switch {
	case s.BootID != currentBootID:
		// The exit code is that of the shutdown's signal, or one that the engine has made up.
		return newInterruption("the workstation was restarted")
	case !containerState.HasExited:
		return newInterruption("the container was removed, or was never started")
	// A program that saves a checkpoint on SIGTERM may exit with 0. Kubernetes does not count the exit code of a pod that
	// it stops for a suspension or a deadline either.
	case s.wasStopRequestedBefore(containerState.ExitedAt):
		return newInterruption(s.Stop.Message)
	case containerState.ExitCode == 0:
		return workerjob.Result{Outcome: workerjob.OutcomeSucceeded, Message: "the container exited with code 0"}
	}
	message := fmt.Sprintf("the container exited with code %d", containerState.ExitCode)
	if containerState.IsOOMKilled {
		message += " after it exceeded its memory limit"
	}
	return workerjob.Result{
		Outcome:   workerjob.OutcomeFailed,
		Message:   message,
		ExitCodes: map[string]int32{s.Grant.Grants[0].Container: containerState.ExitCode},
	}
}

// wasStopRequestedBefore reports whether a stop request may have caused an exit at exitedAt, which is zero if it is unknown.
func (s *State) wasStopRequestedBefore(exitedAt time.Time) bool {
	return s.Stop != nil && (exitedAt.IsZero() || !exitedAt.Before(s.Stop.RequestedAt))
}

// waitUntilNotRunning returns the state of the container once it does not run. The state of a container that does not
// exist is the zero value.
func (a *Attempt) waitUntilNotRunning(ctx context.Context, containerID string) engine.State {
	var containerState engine.State
	a.retryUntilSuccess(ctx, "waiting for the container", func() error {
		for {
			var err error
			containerState, err = a.deps.Engine.InspectContainer(ctx, containerID)
			if err == nil && containerState.PID != 0 {
				a.updateState(func(state *State) { state.IsRunning = true })
				err = a.deps.Engine.WaitForExit(ctx, containerID)
			} else if err == nil {
				return nil
			}
			if engine.IsNotFound(err) {
				containerState = engine.State{}
				return nil
			}
			if err != nil {
				a.deps.OnEngineError()
				return err
			}
		}
	})
	return containerState
}

// sendStopSignals waits for a stop request, and then sends SIGTERM, and SIGKILL after the grace period. It returns when
// ctx ends.
func (a *Attempt) sendStopSignals(ctx context.Context, containerID string) {
	sendSignal := func(signal syscall.Signal) {
		a.retryUntilSuccess(ctx, "signaling the container", func() error { return a.deps.Engine.SendSignal(ctx, containerID, signal) })
	}
	var graceEnded <-chan time.Time
	isFirstRequest := true
	for {
		if state := a.State(); state.Stop != nil {
			gracePeriod := time.Until(state.Stop.KillAt)
			graceEnded = time.After(gracePeriod)
			if isFirstRequest {
				// Without the file, a restarted worker would count the container's exit as a failure.
				if err := a.deps.StateDir.SaveStop(state.Grant.PodUID, *state.Stop); err != nil {
					a.logger.Error(err, "Failed to store the reason for stopping the container")
				}
				a.recordEvent(corev1.EventTypeNormal, eventKilling, fmt.Sprintf("Stopping attempt %d: %s", state.Number, state.Stop.Message))
				if gracePeriod > 0 {
					sendSignal(syscall.SIGTERM)
				}
			}
			isFirstRequest = false
		}
		select {
		case <-ctx.Done():
			return
		case <-a.stopChanged:
		case <-graceEnded:
			sendSignal(syscall.SIGKILL)
			return
		}
	}
}
