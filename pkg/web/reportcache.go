package web

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/lru"
)

const (
	// maxCachedReports bounds the number of keys of one reportCache.
	maxCachedReports = 32
	// maxBlockingDuration is the longest computation that a request waits for if an earlier result exists.
	maxBlockingDuration = 100 * time.Millisecond
	// maxReportAge is the age at which a report is computed again although no object has changed, because some depend on
	// the time. An older report is never served.
	maxReportAge = time.Minute
	// maxPause bounds the pause between two background computations.
	maxPause = 15 * time.Second
	// computeTimeout bounds the API requests of one computation.
	computeTimeout = 5 * time.Minute
)

// reportCache computes one kind of report on demand, and shares the result among requests until the cluster changes.
//
// On a large cluster a report takes long enough to make searching and filtering slow. A request then gets the previous
// result while the next one is computed in the background, and updates is notified when that has finished.
type reportCache[Key comparable, Report any] struct {
	compute func(context.Context, Key) (Report, error)
	updates *updateNotifier
	// pauseFactor is the pause between two background computations, as a multiple of the duration of the first.
	pauseFactor time.Duration

	mutex   sync.Mutex
	entries *lru.Cache
}

type reportEntry[Report any] struct {
	// latest is nil until the first computation has finished.
	latest *reportResult[Report]
	// refreshed is nil unless a computation is in progress, and is closed when that has finished.
	refreshed chan struct{}
}

type reportResult[Report any] struct {
	report         Report
	err            error
	clusterVersion int64
	finishedAt     time.Time
	duration       time.Duration
}

func newReportCache[Key comparable, Report any](
	updates *updateNotifier, compute func(context.Context, Key) (Report, error),
) *reportCache[Key, Report] {
	return &reportCache[Key, Report]{compute: compute, updates: updates, entries: lru.New(maxCachedReports)}
}

// get returns the report for key. If ctx is done first, it returns the context's error and the computation continues.
func (c *reportCache[Key, Report]) get(ctx context.Context, key Key) (Report, error) {
	entry, refreshed := c.refreshIfOutdated(ctx, key)
	if refreshed != nil {
		select {
		case <-refreshed:
		case <-ctx.Done():
			var noReport Report
			return noReport, ctx.Err()
		}
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return entry.latest.report, entry.latest.err
}

// refreshIfOutdated returns the entry of key, and a channel to wait for unless the entry's result can be served now.
func (c *reportCache[Key, Report]) refreshIfOutdated(ctx context.Context, key Key) (*reportEntry[Report], <-chan struct{}) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	cached, _ := c.entries.Get(key)
	entry, isCached := cached.(*reportEntry[Report])
	if !isCached {
		entry = &reportEntry[Report]{}
		c.entries.Add(key, entry)
	}
	latest := entry.latest
	isRecent := latest != nil && time.Since(latest.finishedAt) < maxReportAge
	if isRecent && latest.clusterVersion == c.updates.clusterVersion.Load() {
		return entry, nil
	}
	isInBackground := isRecent && latest.duration > maxBlockingDuration
	if entry.refreshed == nil {
		entry.refreshed = make(chan struct{})
		var delay time.Duration
		if isInBackground {
			delay = min(c.pauseFactor*latest.duration, maxPause) - time.Since(latest.finishedAt)
		}
		time.AfterFunc(delay, func() { c.refresh(context.WithoutCancel(ctx), key, entry) })
	}
	if isInBackground {
		return entry, nil
	}
	return entry, entry.refreshed
}

func (c *reportCache[Key, Report]) refresh(ctx context.Context, key Key, entry *reportEntry[Report]) {
	ctx, cancel := context.WithTimeout(ctx, computeTimeout)
	defer cancel()
	result := &reportResult[Report]{clusterVersion: c.updates.clusterVersion.Load()}
	startTime := time.Now()
	result.report, result.err = c.compute(ctx, key)
	result.finishedAt = time.Now()
	result.duration = result.finishedAt.Sub(startTime)

	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry.latest = result
	close(entry.refreshed)
	entry.refreshed = nil
	c.updates.notify()
}
