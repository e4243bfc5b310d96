package cardlifecycle

import (
	"errors"
	"fmt"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// Status is a card's position in its life cycle.
type Status struct {
	// Card is nil if no driver lists the card.
	Card *model.Card
	// Recovery is nil if the card has never been faulty.
	Recovery *v1alpha1.Recovery
	// Reason is the reason of the card's Healthy condition.
	Reason string
	// Err explains why the card cannot be injected into a container. It is nil if the card is in service.
	Err error
}

// CheckHealth determines whether the card named cardName is in service.
func (m *Manager) CheckHealth(cardName string) Status {
	inventory := m.Inventory()
	card := inventory.Cards[cardName]
	recovery, isStepRunning := m.opts.Recovery.Status(cardName)
	status := Status{Card: card, Recovery: recovery}

	recoveryErr := checkRecovery(card, recovery, isStepRunning)
	switch {
	case recoveryErr != nil:
		status.Reason = v1alpha1.ReasonDeviceFault
		status.Err = recoveryErr
	case card == nil && inventory.DriverErr != nil:
		status.Reason = v1alpha1.ReasonDeviceMissing
		status.Err = fmt.Errorf("%w: %w", model.ErrCardNotListed, inventory.DriverErr)
	case card == nil:
		status.Reason = v1alpha1.ReasonDeviceMissing
		status.Err = model.ErrCardNotListed
	case card.Fault != nil:
		status.Reason = v1alpha1.ReasonDeviceFault
		status.Err = card.Fault
	default:
		status.Reason, status.Err = checkRuntime(card, m.opts.Runtime.Runtime())
	}
	return status
}

// checkRecovery returns an error if recovery keeps the card out of service. card and recovery may be nil.
func checkRecovery(card *model.Card, recovery *v1alpha1.Recovery, isStepRunning bool) error {
	if recovery == nil {
		return nil
	}
	isFaulty := card != nil && card.Fault != nil
	switch {
	case recovery.Phase == v1alpha1.RecoveryResetting:
		return fmt.Errorf("%s; the card is being reset", recovery.Fault)
	case recovery.Phase == v1alpha1.RecoveryWaiting && isFaulty && recovery.Message != "":
		return fmt.Errorf("%w; %s", card.Fault, recovery.Message)
	case isStepRunning && recovery.HealthySince == nil:
		// The card is being drained, or the diagnostics of its fault are being saved.
		return errors.New(recovery.Fault)
	default:
		return nil
	}
}

// checkRuntime returns the reason of the Healthy condition of a card without a fault, and an error if runtime cannot
// inject the card.
func checkRuntime(card *model.Card, runtime model.Runtime) (reason string, err error) {
	switch {
	case !runtime.Connected && runtime.ConnectionErr != nil:
		return v1alpha1.ReasonNRIDisconnected, fmt.Errorf(
			"the agent is not connected to the container runtime; check that NRI is enabled there: %w", runtime.ConnectionErr)
	case !runtime.Connected:
		return v1alpha1.ReasonNRIDisconnected, errors.New("the agent has not connected to the container runtime yet")
	case card.NeedsCDI && !runtime.InjectsCDI:
		return v1alpha1.ReasonRuntimeTooOld, fmt.Errorf(
			"%s cannot inject NVIDIA's devices through NRI; use %s", runtime.Name, model.CDIRuntimeVersions)
	default:
		return v1alpha1.ReasonResponding, nil
	}
}
