package web

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/pkg/view/watchcache"
)

const (
	probeInterval = 5 * time.Second
	probeTimeout  = 10 * time.Second
)

// connectionMonitor determines whether the reports are current.
type connectionMonitor struct {
	reader  *view.Reader
	cache   *watchcache.Cache
	updates *updateNotifier

	mutex         sync.Mutex
	probeErr      error
	probeFailedAt time.Time
}

// getStatus returns the status of the watches, with the error of the probe if they have reported none.
func (m *connectionMonitor) getStatus() watchcache.Status {
	status := m.cache.Status()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if status.ConnectionErr == nil && m.probeErr != nil {
		status.ConnectionErr = m.probeErr
		status.DisconnectedAt = m.probeFailedAt
	}
	return status
}

func (m *connectionMonitor) probeUntilDone(ctx context.Context) {
	wait.UntilWithContext(ctx, m.probe, probeInterval)
}

func (m *connectionMonitor) probe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	startTime := time.Now()
	err := m.reader.CheckConnection(ctx)

	m.mutex.Lock()
	defer m.mutex.Unlock()
	wasConnected := m.probeErr == nil
	m.probeErr = err
	if wasConnected {
		m.probeFailedAt = startTime
	}
	if isConnected := err == nil; isConnected != wasConnected {
		m.updates.invalidateReports()
	}
}
