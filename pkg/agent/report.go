package agent

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/usage"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// CardReport is the agent's part of one GPUCard's status, together with values that appear only in metrics.
type CardReport struct {
	v1alpha1.GPUCardStatus
	// UncappedCount is the number of containers whose memory limit could not be set.
	UncappedCount int
	// WatchdogStopCount is the number of containers that the watchdog has stopped.
	WatchdogStopCount int
	// SampledAt is the time of the latest usage sample, which Containers and UngrantedVRAM are from.
	SampledAt     time.Time
	Containers    []usage.Record
	UngrantedVRAM size.Bytes
	Clocks        device.ClockSample
}

// Changed returns a channel that receives a value when BuildReports or DrainEvents may have a new result.
func (a *Agent) Changed() <-chan struct{} {
	return a.triggers.report
}

// BuildReports returns a report, by GPUCard name, for each card that a driver lists and for each of expectedCardNames.
func (a *Agent) BuildReports(expectedCardNames ...string) map[string]CardReport {
	cardNames := sets.KeySet(a.cards.Inventory().Cards).Insert(expectedCardNames...)
	reports := make(map[string]CardReport, len(cardNames))
	for cardName := range cardNames {
		reports[cardName] = a.buildReport(cardName)
	}
	return reports
}

func (a *Agent) buildReport(cardName string) CardReport {
	health := a.cards.CheckHealth(cardName)
	limitFailures := a.memoryLimits.ListFailures(cardName)
	usageStatus := a.usage.Status(cardName)
	throttleStatus := a.throttle.Status(cardName)
	libraryStatus := a.libraryCaps.Status(cardName)
	if !health.Card.IsResponding() {
		// The last clock sample no longer describes the card.
		throttleStatus.Err = model.ErrCardNotResponding
	}
	report := CardReport{
		Usage:             usageStatus.Published,
		Power:             throttleStatus.Power,
		Recovery:          health.Recovery,
		SupportsResize:    true,
		Budgets:           a.budgets.ListBudgets(cardName),
		UncappedCount:     len(limitFailures) + libraryStatus.UncappedCount,
		WatchdogStopCount: a.watchdog.StopCount(cardName),
		SampledAt:         usageStatus.SampledAt,
		Containers:        usageStatus.Containers,
		UngrantedVRAM:     usageStatus.UngrantedVRAM,
		Clocks:            throttleStatus.LastSample,
	}
	if health.Card.IsResponding() {
		report.Hardware = health.Card.Hardware
		if libraryStatus.IsActive() {
			report.Hardware = report.Hardware.DeepCopy()
			report.Hardware.Cap = v1alpha1.CapLibrary
		}
	}
	var migListErr error
	if health.Card.IsInMIGMode() {
		report.ForeignInstances, migListErr = a.migInstances.Status(cardName)
	}
	report.Conditions = []metav1.Condition{
		buildHealthyCondition(health, migListErr),
		buildEnforcedCondition(enforcementState{
			card:     health.Card,
			mode:     a.cards.EnforcementMode(cardName),
			failures: limitFailures,
			library:  libraryStatus,
			usage:    usageStatus,
		}),
		buildMeasuredCondition(usageStatus.Err),
		buildStartGuardedCondition(a.containers.Runtime()),
		buildClockStableCondition(throttleStatus, a.clockLocks.Status(cardName)),
	}
	return report
}

// ListGrantedCards returns the names of the cards that have tenants, including cards that are missing.
func (a *Agent) ListGrantedCards() []string {
	return a.admission.ListGrantedCards()
}

// RecordEvent queues an event for a pod.
func (a *Agent) RecordEvent(event model.PodEvent) {
	a.events.Add(event)
}

// DrainEvents removes and returns the queued pod events.
func (a *Agent) DrainEvents() []model.PodEvent {
	return a.events.Drain()
}

// Actions returns the recorder of the agent's actions.
func (a *Agent) Actions() *actions.Recorder {
	return a.actions
}
