package web

import (
	"context"
	"sync"
	"sync/atomic"
)

// updateNotifier wakes the requests that wait for a page to change.
type updateNotifier struct {
	// clusterVersion increases whenever a watched object changes.
	clusterVersion atomic.Int64

	mutex      sync.Mutex
	nextUpdate chan struct{}
}

func newUpdateNotifier() *updateNotifier {
	return &updateNotifier{nextUpdate: make(chan struct{})}
}

// subscribe returns a channel that the next call of notify closes.
func (n *updateNotifier) subscribe() <-chan struct{} {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.nextUpdate
}

func (n *updateNotifier) notify() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	close(n.nextUpdate)
	n.nextUpdate = make(chan struct{})
}

// invalidateReports marks every computed report as out of date.
func (n *updateNotifier) invalidateReports() {
	n.clusterVersion.Add(1)
	n.notify()
}

// forwardChanges calls invalidateReports for each value of changes, until ctx is done.
func (n *updateNotifier) forwardChanges(ctx context.Context, changes <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-changes:
			n.invalidateReports()
		}
	}
}
