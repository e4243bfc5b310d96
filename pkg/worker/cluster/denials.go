package cluster

import (
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// denialTracker measures for how long the API server has forbidden reading the Jobs of each namespace. The zero value is
// ready to use, and it is safe for concurrent use.
type denialTracker struct {
	mu                 sync.Mutex
	periodsByNamespace map[string]denialPeriod
}

// denialPeriod has the times of the first and the last of consecutive Forbidden responses.
type denialPeriod struct {
	first, last time.Time
}

// recordResponse records the result of a request that reads the Jobs of namespace.
func (t *denialTracker) recordResponse(namespace string, err error, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !apierrors.IsForbidden(err) {
		delete(t.periodsByNamespace, namespace)
		return
	}
	if t.periodsByNamespace == nil {
		t.periodsByNamespace = map[string]denialPeriod{}
	}
	period, exists := t.periodsByNamespace[namespace]
	if !exists {
		period.first = now
	}
	period.last = now
	t.periodsByNamespace[namespace] = period
}

func (t *denialTracker) getDuration(namespace string) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	period := t.periodsByNamespace[namespace]
	return period.last.Sub(period.first)
}

// IsRevoked reports whether reading the Jobs of namespace has been forbidden for the duration of a Lease, as it is once
// the namespace or the worker's Role is deleted. A shorter denial does not count, because an API server that is starting
// denies requests until it has loaded the roles.
func (c *Client) IsRevoked(namespace string) bool {
	return c.denials.getDuration(namespace) >= c.opts.LeaseDuration
}
