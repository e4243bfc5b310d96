package agent

// trigger wakes one loop. Any number of calls to fire before the loop wakes have the effect of one.
type trigger chan struct{}

// fire never blocks, so it may be called with any lock held.
func (t trigger) fire() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// triggers has one trigger for each loop of Agent.Run, and one for the reader of Agent.Changed.
type triggers struct {
	discovery   trigger
	memoryLimit trigger
	sampling    trigger
	budget      trigger
	// polling wakes the loop that starts and stops the watchdog's pollers.
	polling trigger
	// compute wakes the loop for SM partitions and clock locks.
	compute trigger
	// cleanup wakes the loop that removes the limits of stopped containers and writes the state file.
	cleanup trigger
	report  trigger
}

func newTriggers() triggers {
	return triggers{
		discovery:   make(trigger, 1),
		memoryLimit: make(trigger, 1),
		sampling:    make(trigger, 1),
		budget:      make(trigger, 1),
		polling:     make(trigger, 1),
		compute:     make(trigger, 1),
		cleanup:     make(trigger, 1),
		report:      make(trigger, 1),
	}
}

// fireReportAndCleanup handles a change that is both published and stored.
func (t triggers) fireReportAndCleanup() {
	t.report.fire()
	t.cleanup.fire()
}
