package bindgate

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// inFlightDelay is the time allowed for a write that another scheduler has already decided to be committed.
	inFlightDelay = time.Second
	// delayPerCompetitor extends inFlightDelay, because kube-scheduler sends 50 requests per second and a bind takes
	// two or more.
	delayPerCompetitor = 60 * time.Millisecond
	// backlogTimeout limits the whole wait, including that for pods that their scheduler has not attempted yet.
	backlogTimeout    = 10 * time.Second
	backlogPollPeriod = 100 * time.Millisecond
)

// WaitForInFlight waits for the writes that other schedulers decided for competitorCount pods before the time since.
// It then keeps waiting while hasBacklog returns true. It returns at most backlogTimeout after since.
func (g *Gate) WaitForInFlight(ctx context.Context, since time.Time, competitorCount int, hasBacklog func() bool) error {
	delay := min(inFlightDelay+time.Duration(competitorCount)*delayPerCompetitor, backlogTimeout)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-g.Clock.After(delay - g.Clock.Since(since)):
	}
	return wait.PollUntilContextCancel(ctx, backlogPollPeriod, true, func(context.Context) (bool, error) {
		return g.Clock.Since(since) >= backlogTimeout || !hasBacklog(), nil
	})
}
