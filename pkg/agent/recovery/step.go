package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

const (
	drainPollInterval = 200 * time.Millisecond
	drainTimeout      = 30 * time.Second
	resetTimeout      = 2 * time.Minute
	// maxListedUsers is the number of users that the error for a card in use names.
	maxListedUsers = 5
)

// step is the background work for one faulty card.
type step struct {
	cardName string
	card     *model.Card
	// recovery is the step's private copy of the card's state.
	recovery *v1alpha1.Recovery
	// resetMethod is empty if the step only saves diagnostics.
	resetMethod device.ResetMethod
}

// runStep saves the diagnostics of a new fault, and then drains and resets the card if a reset is due.
func (m *Manager) runStep(ctx context.Context, current *step) {
	defer m.finishStep(current)
	if m.needsDiagnostics(current.recovery) {
		current.recovery.Evidence = m.collectDiagnostics(ctx, current)
	}
	resetter, ok := current.card.Device.(device.Resetter)
	if !ok || current.resetMethod == "" {
		return
	}
	if err := m.drainCard(ctx, current, resetter); err != nil {
		// A drain that the agent's exit interrupts was not blocked.
		if ctx.Err() == nil {
			applyBlockedReset(current.recovery, err, time.Now())
		}
		return
	}
	m.resetCard(ctx, current, resetter)
}

// publishStep makes a copy of the step's private state the recovery state of its card.
func (m *Manager) publishStep(current *step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.setRecoveryLocked(current.cardName, current.recovery.DeepCopy())
}

// finishStep publishes the final state of a step, and allows the next step of the card to start.
func (m *Manager) finishStep(current *step) {
	m.publishStep(current)
	m.mu.Lock()
	m.runningSteps.Delete(current.cardName)
	m.mu.Unlock()
	if current.recovery.Phase == v1alpha1.RecoveryResetting {
		m.opts.AfterReset()
	}
}

// resetCard makes one reset attempt, and records the attempt in current.recovery. A later discovery shows whether the
// reset cleared the fault.
func (m *Manager) resetCard(ctx context.Context, current *step, resetter device.Resetter) {
	// The attempt is stored before it is made, so that a reset that crashes the agent or the node still counts.
	recovery := current.recovery
	previousPhase := recovery.Phase
	if previousPhase != v1alpha1.RecoveryGaveUp {
		// A quarantine lasts until the driver has accepted the reset.
		recovery.Phase = v1alpha1.RecoveryResetting
		recovery.Message = "trying " + string(current.resetMethod)
	}
	recovery.Resets = append(recovery.Resets, metav1.Now().Rfc3339Copy())
	m.publishStep(current)
	_ = m.opts.SaveState() // SaveState logs its error. An unwritable state directory must not prevent recovery.

	// A reset is not canceled when the agent exits.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resetTimeout)
	defer cancel()
	err := m.resetCalls.Run(ctx, current.cardName, func() error { return resetter.Reset(ctx, current.resetMethod) })

	lastIndex := len(recovery.Resets) - 1
	if errors.Is(err, device.ErrPaused) {
		// The driver is resetting another card and has not attempted this reset.
		recovery.Resets = recovery.Resets[:lastIndex]
		return
	}
	if errors.Is(err, device.ErrResetBlocked) {
		recovery.Resets = recovery.Resets[:lastIndex]
		recovery.Phase = previousPhase
		applyBlockedReset(recovery, err, time.Now())
		return
	}
	recovery.Phase = v1alpha1.RecoveryResetting
	// The backoff is measured from the end of the reset.
	recovery.Resets[lastIndex] = metav1.Now().Rfc3339Copy()
	m.opts.Actions.Record(actions.ResetCard, err, "card", current.cardName, "method", current.resetMethod, "fault", recovery.Fault)
}

// drainCard stops the containers that have a grant on the card, and waits until no process has the card open. While an
// unmanaged process has the card open, it stops nothing and returns an error, because the reset could not follow.
func (m *Manager) drainCard(ctx context.Context, current *step, resetter device.Resetter) error {
	var users []string
	err := wait.PollUntilContextTimeout(ctx, drainPollInterval, drainTimeout, true, func(context.Context) (bool, error) {
		// The call has its own timeout, so that the end of the polling is not reported as a driver that hangs.
		callCtx, cancel := context.WithTimeout(ctx, drainTimeout)
		defer cancel()
		processes, err := m.listCalls.Call(callCtx, current.cardName, func() ([]device.Process, error) {
			return resetter.ListProcesses(callCtx)
		})
		if err != nil {
			return false, fmt.Errorf("listing the processes that use the card: %w", err)
		}
		if !m.opts.Containers.IsConnected() {
			return false, errors.New("the card's containers cannot be stopped until the agent is connected to the runtime")
		}
		var unmanagedUsers []string
		users, unmanagedUsers = m.describeUsers(current.cardName, processes)
		if len(unmanagedUsers) > 0 {
			return false, newCardInUseError(unmanagedUsers)
		}
		// The stops use ctx, so that they continue when the polling ends.
		runningCount := m.stopContainers(ctx, current)
		return runningCount == 0 && len(processes) == 0, nil
	})
	if wait.Interrupted(err) {
		return newCardInUseError(append(users, "containers that have not stopped"))
	}
	return err
}

// describeUsers returns a description of each of processes, and of those whose container has no grant on the card.
func (m *Manager) describeUsers(cardName string, processes []device.Process) (all, unmanaged []string) {
	for _, process := range processes {
		description := fmt.Sprintf("process %d (%s)", process.PID, process.Command)
		container, exists := m.opts.Containers.Find(process.ContainerID)
		if exists {
			description += " of pod " + container.Pod.String()
		}
		all = append(all, description)
		if !exists || container.SumBudget(cardName) == 0 {
			unmanaged = append(unmanaged, description)
		}
	}
	return all, unmanaged
}

// stopContainers requests a stop of each running container that has a grant on the card, and returns their number.
func (m *Manager) stopContainers(ctx context.Context, current *step) (runningCount int) {
	containers := m.opts.Containers.ListRunningOnCard(current.cardName)
	for _, container := range containers {
		m.opts.Containers.StopAsync(ctx, model.StopRequest{
			ContainerID: container.ID,
			GracePeriod: model.DeviceLossGracePeriod,
			Reason:      v1alpha1.EventCardReset,
			Message: fmt.Sprintf("card %s is faulty and is being reset (%s); the container's budget is kept",
				current.cardName, current.recovery.Fault),
		})
	}
	return len(containers)
}

func newCardInUseError(users []string) error {
	if len(users) > maxListedUsers {
		omitted := fmt.Sprintf("%d more", len(users)-maxListedUsers)
		users = append(slices.Clone(users[:maxListedUsers]), omitted)
	}
	return fmt.Errorf("the card cannot be reset while it is open in %s", strings.Join(users, ", "))
}
