package nvidia

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth-sh/berth/pkg/device"
)

const (
	// hungCallAge is the age from which a running NVML call counts as hung.
	hungCallAge = 5 * time.Second
	// pausePollInterval is how often pause checks whether the running calls have returned.
	pausePollInterval = 5 * time.Millisecond
)

var errCallHung = errors.New("NVML cannot be shut down, because a call to NVIDIA's driver has not returned")

// sessionGate keeps NVML from being shut down during a call, which would crash the process. Unlike a sync.RWMutex, it
// never blocks a call, so a call that hangs on one card does not affect the other cards. The zero value is ready to use.
type sessionGate struct {
	mu       sync.Mutex
	isPaused bool
	// startTimes holds the start of each running call, by call ID.
	startTimes map[uint64]time.Time
	lastCallID uint64
}

// beginCall registers a call, which the caller must end with endCall. It returns device.ErrPaused while the gate is
// paused.
func (g *sessionGate) beginCall() (callID uint64, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isPaused {
		return 0, device.ErrPaused
	}
	if g.startTimes == nil {
		g.startTimes = map[uint64]time.Time{}
	}
	g.lastCallID++
	g.startTimes[g.lastCallID] = time.Now()
	return g.lastCallID, nil
}

func (g *sessionGate) endCall(callID uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.startTimes, callID)
}

// pause rejects new calls until resume is called, and waits for the running calls to return. After an error, the caller
// must not call resume: the error is device.ErrPaused if another caller has paused the gate, and errCallHung if a call
// is hung. The wait is at most hungCallAge.
func (g *sessionGate) pause() error {
	if err := g.rejectNewCalls(); err != nil {
		return err
	}
	for g.hasRunningCall() {
		if g.hasHungCall() {
			g.resume()
			return errCallHung
		}
		time.Sleep(pausePollInterval)
	}
	return nil
}

// rejectNewCalls leaves the gate open if a call is known to be hung, so that retries do not disturb the other cards.
func (g *sessionGate) rejectNewCalls() error {
	if g.hasHungCall() {
		return errCallHung
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isPaused {
		return device.ErrPaused
	}
	g.isPaused = true
	return nil
}

func (g *sessionGate) resume() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isPaused = false
}

func (g *sessionGate) isRejectingCalls() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.isPaused
}

func (g *sessionGate) hasRunningCall() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.startTimes) > 0
}

func (g *sessionGate) hasHungCall() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, startTime := range g.startTimes {
		if time.Since(startTime) >= hungCallAge {
			return true
		}
	}
	return false
}

// waitForClose blocks until done is closed or ctx ends, and reports whether done is closed.
func waitForClose(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
	case <-ctx.Done():
	}
	return isClosed(done)
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
