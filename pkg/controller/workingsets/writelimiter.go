package workingsets

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// The limit on the routine updates of all WorkingSets together.
const (
	routineWritesPerSecond = 10
	routineWriteBurst      = 100
)

// writeLimiter defers the routine updates that exceed the limit, in the order of their arrival. It keeps the status of
// each, so that no sample is lost in the meantime. It is safe for concurrent use.
type writeLimiter struct {
	mu       sync.Mutex
	limiter  *rate.Limiter
	deferred map[types.NamespacedName]deferredUpdate
}

type deferredUpdate struct {
	dueAt time.Time
	// resourceVersion is that of the stored WorkingSet from which status was computed.
	resourceVersion string
	// status is nil if the update became unnecessary before dueAt.
	status *v1alpha1.WorkingSetStatus
}

func newWriteLimiter() *writeLimiter {
	return &writeLimiter{
		limiter:  rate.NewLimiter(routineWritesPerSecond, routineWriteBurst),
		deferred: map[types.NamespacedName]deferredUpdate{},
	}
}

// deferUpdate returns how long the routine update to desired must wait. If the result is 0, the caller may write it.
func (l *writeLimiter) deferUpdate(name types.NamespacedName, desired *v1alpha1.WorkingSet, now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	update := l.deferred[name]
	if update.status == nil && !update.dueAt.After(now) {
		update.dueAt = now.Add(l.limiter.ReserveN(now, 1).DelayFrom(now))
	}
	update.resourceVersion = desired.ResourceVersion
	update.status = new(desired.Status)
	l.deferred[name] = update
	return max(0, update.dueAt.Sub(now))
}

// applyDeferredUpdate returns a copy of stored that has the status of its deferred update, if there is one.
func (l *writeLimiter) applyDeferredUpdate(name types.NamespacedName, stored *v1alpha1.WorkingSet) *v1alpha1.WorkingSet {
	latest := *stored
	l.mu.Lock()
	defer l.mu.Unlock()
	if update := l.deferred[name]; update.status != nil && update.resourceVersion == stored.ResourceVersion {
		latest.Status = *update.status
	}
	return latest.DeepCopy()
}

// completeUpdate records that the stored WorkingSet is up to date. A dueAt after now is kept for its next routine update.
// Otherwise, WorkingSets with frequent urgent updates would each reserve many writes, and the delay would have no bound.
func (l *writeLimiter) completeUpdate(name types.NamespacedName, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if dueAt := l.deferred[name].dueAt; dueAt.After(now) {
		l.deferred[name] = deferredUpdate{dueAt: dueAt}
	} else {
		delete(l.deferred, name)
	}
}

// removeUpdate removes the deferred update of a deleted WorkingSet, if there is one.
func (l *writeLimiter) removeUpdate(name types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.deferred, name)
}
