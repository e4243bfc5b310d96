package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/throttle"
	"github.com/berth-sh/berth/pkg/device"
)

// BatchInterval is the minimum time between two writes of the state file by the cleanup loop, and between two reports
// to the API server. Containers that start in a burst then share these writes instead of being slowed by them.
const BatchInterval = 100 * time.Millisecond

// syncFunc is one iteration of a loop. It returns true to be called again after Options.SamplePeriod instead of
// the loop's period.
type syncFunc func(ctx context.Context) (repeatSoon bool)

// Run runs the agent's loops until ctx ends. It then waits for the driver operations in progress, unlocks all clocks,
// and writes the state file.
func (a *Agent) Run(ctx context.Context) {
	var group sync.WaitGroup
	for _, driver := range a.opts.Drivers {
		if watcher, ok := driver.(device.FaultWatcher); ok {
			group.Go(func() { a.watchFaults(ctx, watcher) })
		}
	}
	fallbackPeriod := a.computeFallbackPeriod()
	// Each task has its own loop, so that a slow driver call in one does not delay the others.
	group.Go(func() { a.runLoop(ctx, a.triggers.discovery, a.opts.Period, a.syncCards) })
	group.Go(func() { a.runLoop(ctx, a.triggers.memoryLimit, fallbackPeriod, a.syncMemoryLimits) })
	group.Go(func() { a.runLoop(ctx, a.triggers.sampling, fallbackPeriod, a.sampleCards) })
	group.Go(func() { a.runLoop(ctx, a.triggers.polling, fallbackPeriod, a.syncPollers) })
	group.Go(func() { a.runLoop(ctx, a.triggers.compute, fallbackPeriod, a.syncPartitionsAndClocks) })
	group.Go(func() { a.runLoop(ctx, a.triggers.cleanup, a.opts.Period, a.cleanUpAndSave) })
	group.Go(func() { a.runBudgetLoop(ctx) })
	group.Wait()

	a.recovery.Wait()
	a.migInstances.Wait()
	a.clockLocks.UnlockAll(ctx)
	_ = a.saveState() // saveState logs its error.
}

func (a *Agent) watchFaults(ctx context.Context, watcher device.FaultWatcher) {
	if err := watcher.WatchFaults(ctx, a.RequestDiscovery); err != nil {
		a.opts.Logger.Error(err, "Failed to watch for device faults; faults are detected only by polling")
	}
}

// computeFallbackPeriod returns the period of the loops that syncCards wakes. Their own timers must expire only while
// discovery is blocked. With Options.Period, each would expire during every discovery, and its loop would run twice.
func (a *Agent) computeFallbackPeriod() time.Duration {
	return a.opts.Period + a.opts.Period/2
}

// runLoop calls syncOnce whenever wakeUp fires or period has passed since the previous call, until ctx ends.
func (a *Agent) runLoop(ctx context.Context, wakeUp trigger, period time.Duration, syncOnce syncFunc) {
	interval := period
	for {
		select {
		case <-ctx.Done():
			return
		case <-wakeUp:
		case <-time.After(interval):
		}
		repeatSoon := syncOnce(ctx)
		interval = period
		if repeatSoon {
			interval = min(a.opts.Period, a.opts.SamplePeriod)
		}
	}
}

// syncCards reads the cards, advances their recovery, and wakes every loop that depends on the result.
func (a *Agent) syncCards(ctx context.Context) (repeatSoon bool) {
	isRecoveryWaiting := a.cards.Sync(ctx)
	a.usage.InvalidateUnresponsiveCards(a.cards.Inventory())
	a.libraryCaps.Sync(ctx)
	a.edits.StopContainersWithStaleDevices(ctx)
	a.migInstances.RequestSyncAll(ctx)
	a.triggers.report.fire()
	a.triggers.memoryLimit.fire()
	a.triggers.budget.fire()
	a.triggers.sampling.fire()
	a.triggers.compute.fire()
	return isRecoveryWaiting
}

func (a *Agent) syncMemoryLimits(ctx context.Context) (repeatSoon bool) {
	a.memoryLimits.SyncAll(ctx)
	a.triggers.polling.fire()
	a.triggers.report.fire()
	return false
}

// sampleCards samples all responding cards concurrently. It asks to be repeated while any card is in use.
func (a *Agent) sampleCards(ctx context.Context) (repeatSoon bool) {
	// Until the runtime has listed its containers, every tenant's process would count as a host process.
	if !a.containers.HasSynced() {
		return false
	}
	var group sync.WaitGroup
	for cardName, card := range a.cards.Inventory().Cards {
		if card.IsResponding() {
			group.Go(func() { a.sampleCard(ctx, cardName, card) })
		}
	}
	group.Wait()
	return a.usage.HasActiveCard() || a.throttle.HasActiveCard()
}

func (a *Agent) sampleCard(ctx context.Context, cardName string, card *model.Card) {
	// The usage includes the latest clock sample. Without one, a second status update would have to follow the first.
	isFirstSample := errors.Is(a.throttle.Status(cardName).Err, throttle.ErrNotSampled)
	if isFirstSample {
		a.throttle.SampleCard(ctx, cardName, card)
	}
	sample, ok := a.usage.SampleCard(ctx, cardName, card)
	if ok {
		a.watchdog.EnforceBudgets(ctx, cardName, sample)
	}
	if !isFirstSample {
		a.throttle.SampleCard(ctx, cardName, card)
	}
}

// syncPollers makes the watchdog poll the shared cards that lack a hard cap.
func (a *Agent) syncPollers(ctx context.Context) (repeatSoon bool) {
	if a.containers.HasSynced() {
		a.watchdog.SyncPollers(ctx)
	}
	return false
}

// syncPartitionsAndClocks reconciles the SM partitions and the clock locks of all cards.
func (a *Agent) syncPartitionsAndClocks(ctx context.Context) (repeatSoon bool) {
	a.smPartitions.SyncAll(ctx)
	a.clockLocks.SyncAll(ctx)
	a.triggers.report.fire()
	return false
}

// cleanUpAndSave removes the limits of stopped containers and writes the state file. It then sleeps, so that further
// changes are batched into the next write.
func (a *Agent) cleanUpAndSave(ctx context.Context) (repeatSoon bool) {
	a.memoryLimits.SyncReleased(ctx)
	_ = a.saveState() // saveState logs its error, and the next iteration retries.
	a.removeUnusedBudgetFiles()
	time.Sleep(BatchInterval)
	return false
}
