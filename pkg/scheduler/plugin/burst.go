package plugin

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/kubernetes/pkg/scheduler"

	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduler/scheduledevents"
)

// eventFlushTimeout is how long the queued Scheduled events can delay a shutdown.
const eventFlushTimeout = 5 * time.Second

// prioritizeBinds makes the scheduling loop and the Scheduled events wait for the binds of a burst.
func (e *Extension) prioritizeBinds(ctx context.Context, sched *scheduler.Scheduler) error {
	// A client of its own has a rate limit of its own, as kube-scheduler's event client has.
	client, err := eventsclient.NewForConfig(e.plugins[0].handle.KubeConfig())
	if err != nil {
		return fmt.Errorf("creating the client for events: %w", err)
	}
	hostName, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("getting the host name: %w", err)
	}
	e.scheduledEvents = scheduledevents.New(scheduledevents.Options{
		Client:            client,
		Clock:             e.clock,
		HostName:          hostName,
		IsBurstInProgress: e.isBurstInProgress,
	})
	go e.scheduledEvents.Run(ctx)
	hooks.RedirectScheduledEvents(sched, e.scheduledEvents.Add)

	hooks.RunBeforeEachCycle(sched, func() error {
		for _, plugin := range e.plugins {
			plugin.binder.WaitForSlot(ctx)
		}
		return nil
	})
	return nil
}

func (e *Extension) isBurstInProgress() bool {
	return slices.ContainsFunc(e.plugins, func(plugin *Plugin) bool { return plugin.binder.IsBurstInProgress() })
}

func (e *Extension) flushScheduledEvents() {
	ctx, cancel := context.WithTimeout(context.Background(), eventFlushTimeout)
	defer cancel()
	e.scheduledEvents.Flush(ctx)
}
