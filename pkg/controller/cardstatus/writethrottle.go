package cardstatus

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxPodEventRate is the number of pod additions and deletions per second above which writes are deferred.
	maxPodEventRate = 50
	// podEventBurst is the number of such events that may arrive at once without deferring writes.
	podEventBurst = 2 * maxPodEventRate
	// throttleDuration is how long writes stay deferred after an event above the rate.
	throttleDuration = batchPeriod / 2
	// maxWriteDelay limits how long the writes of one node are deferred.
	maxWriteDelay = 15 * time.Second
)

// writeThrottle defers the status writes of cards while pods are bound in bulk. One write costs the API server as much
// as several binds, and no decision depends on status.tenants. It is safe for concurrent use.
type writeThrottle struct {
	mu             sync.Mutex
	podEvents      *rate.Limiter
	throttledUntil time.Time
	// deferredSince is when the writes of each node were first deferred.
	deferredSince map[string]time.Time
}

func newWriteThrottle() *writeThrottle {
	return &writeThrottle{
		podEvents:     rate.NewLimiter(maxPodEventRate, podEventBurst),
		deferredSince: map[string]time.Time{},
	}
}

// recordPodEvent counts the addition or deletion of a bound pod.
func (t *writeThrottle) recordPodEvent(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isWithinRate := t.podEvents.AllowN(now, 1)
	if !isWithinRate {
		t.throttledUntil = now.Add(throttleDuration)
	}
}

// deferWrites reports whether the writes of a node must be deferred, and records since when they are.
func (t *writeThrottle) deferWrites(nodeName string, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	since, wasDeferred := t.deferredSince[nodeName]
	isOverdue := wasDeferred && now.Sub(since) >= maxWriteDelay
	if !now.Before(t.throttledUntil) || isOverdue {
		delete(t.deferredSince, nodeName)
		return false
	}
	if !wasDeferred {
		t.deferredSince[nodeName] = now
	}
	return true
}
