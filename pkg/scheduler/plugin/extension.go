package plugin

import (
	"context"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/config"
	configscheme "github.com/berth-sh/berth/apis/config/scheme"
	"github.com/berth-sh/berth/pkg/scheduler/binder"
	"github.com/berth-sh/berth/pkg/scheduler/bindgate"
	"github.com/berth-sh/berth/pkg/scheduler/claimcheck"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduler/preemption"
	"github.com/berth-sh/berth/pkg/scheduler/preference"
	"github.com/berth-sh/berth/pkg/scheduler/scheduledevents"
)

// Extension is Berth's part of one scheduler process. Register NewPlugin as a plugin factory, create the scheduler,
// and then call Attach.
type Extension struct {
	clock   clock.WithTickerAndDelayedExecution
	plugins []*Plugin
	// shared and scheduledEvents are set by Attach.
	shared          *sharedState
	scheduledEvents *scheduledevents.Writer
}

// NewExtension returns an Extension that has no plugins yet.
func NewExtension(schedulerClock clock.WithTickerAndDelayedExecution) *Extension {
	return &Extension{clock: schedulerClock}
}

// NewPlugin is the plugin factory. The framework calls it once for each profile.
func (e *Extension) NewPlugin(ctx context.Context, rawArgs runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args, err := configscheme.DecodeArgs(rawArgs)
	if err != nil {
		return nil, err
	}
	upstreamPreemption, err := hooks.NewPreemption(ctx, handle, preemption.MinCandidateNodes)
	if err != nil {
		return nil, err
	}
	plugin := &Plugin{args: args, handle: handle, upstreamPreemption: upstreamPreemption}
	e.plugins = append(e.plugins, plugin)
	return plugin, nil
}

// Attach connects the plugins to sched, whose profiles are configured as in profiles. Call it before the scheduler's
// informers start.
func (e *Extension) Attach(
	ctx context.Context, sched *scheduler.Scheduler, profiles []schedulerconfig.KubeSchedulerProfile,
) error {
	if err := e.completePlugins(ctx, sched, profiles); err != nil {
		return err
	}
	// The profiles share their clients and informers, and the arguments that the controllers use.
	handle := e.plugins[0].handle
	args := e.plugins[0].args

	informers, err := newBerthInformers(handle)
	if err != nil {
		return err
	}
	hasSynced, err := e.shared.addEventHandlers(handle.SharedInformerFactory(), informers)
	if err != nil {
		return err
	}
	if err := e.prioritizeBinds(ctx, sched); err != nil {
		return err
	}
	initializeOnce := sync.OnceValue(func() error {
		if !toolscache.WaitForNamedCacheSyncWithContext(ctx, hasSynced...) {
			return ctx.Err()
		}
		if err := e.shared.startControllers(ctx, handle, informers, args); err != nil {
			// Scheduling without the reservations would give their capacity to other pods.
			klog.FromContext(ctx).Error(err, "Restoring reservations failed")
			klog.FlushAndExit(klog.ExitFlushTimeout, 1)
		}
		return nil
	})
	hooks.RunBeforeEachCycle(sched, initializeOnce)
	return nil
}

// completePlugins creates the shared state, gives each plugin its dependencies, and installs the hooks that the
// plugins need.
func (e *Extension) completePlugins(
	ctx context.Context, sched *scheduler.Scheduler, profiles []schedulerconfig.KubeSchedulerProfile,
) error {
	if len(e.plugins) == 0 {
		return fmt.Errorf("no profile enables the %s plugin", Name)
	}
	if err := e.completeArgs(profiles); err != nil {
		return err
	}
	handle := e.plugins[0].handle
	podInformer := handle.SharedInformerFactory().Core().V1().Pods().Informer()
	if err := podInformer.AddIndexers(bindgate.NewPodIndexers()); err != nil {
		return fmt.Errorf("adding indexers to the pod informer: %w", err)
	}
	if err := hooks.TrimBoundPods(podInformer); err != nil {
		return err
	}

	e.shared = newSharedState(klog.FromContext(ctx), sched, handle, e.plugins[0].args, e.clock)
	for _, plugin := range e.plugins {
		plugin.setDependencies(e.shared)
		if preferencesOutrankPacking(sched.Profiles[plugin.handle.ProfileName()].ListPlugins()) {
			plugin.ranker = preference.NewRanker()
		}
	}

	// The Retrier is installed first, so that it sees the message as the other hooks have left it.
	e.shared.retrier = hooks.NewRetrier(sched, e.shared.requeuer, e.shared.pods, e.clock)
	hooks.HideNominatedPods(sched, e.shared.cache.IsAwaitingCompletion)
	hooks.RetryWithWiderShortlist(sched, widenShortlist)
	hooks.EscapeFailureEvents(sched)
	hooks.FilterQueueEvents(sched, Name, e.shared.cache)
	hooks.ExplainGroupRejections(sched, e.shared.groups)
	hooks.KeepNominationAfterError(sched, e.shared.cache.GetNominatedNode)
	return nil
}

// completeArgs gives every plugin the arguments that all profiles share, and disables the shortlist in each profile
// that adds preferences to its pods.
func (e *Extension) completeArgs(profiles []schedulerconfig.KubeSchedulerProfile) error {
	allArgs := make([]*config.BerthArgs, len(e.plugins))
	for index, plugin := range e.plugins {
		allArgs[index] = &plugin.args
	}
	if err := configscheme.UnifySharedFields(allArgs); err != nil {
		return err
	}
	for _, plugin := range e.plugins {
		for index := range profiles {
			profile := &profiles[index]
			if profile.SchedulerName == plugin.handle.ProfileName() && hasProfilePreferences(profile) {
				plugin.args.ShortlistSize = 0
			}
		}
	}
	return nil
}

func (p *Plugin) setDependencies(shared *sharedState) {
	p.sharedState = shared
	p.binder = binder.New(binder.Options{
		Client:         p.handle.ClientSet().CoreV1(),
		Gate:           shared.bindGate,
		Clock:          shared.clock,
		RequestTimeout: p.args.BindTimeout,
		RetryTimeout:   p.args.BindRetryTimeout,
	})
	p.claimChecker = &claimcheck.Checker{
		Client:          p.handle.ClientSet().ResourceV1(),
		OtherSchedulers: shared.otherSchedulers,
		Clock:           shared.clock,
		WaitForInFlight: shared.bindGate.WaitForInFlight,
	}
	p.preemptor = preemption.New(preemption.Options{
		PluginName:          Name,
		Handle:              p.handle,
		Upstream:            p.upstreamPreemption,
		Cache:               shared.cache,
		PDBs:                shared.pdbs,
		Clock:               shared.clock,
		Metrics:             shared.metrics,
		PublishPlaceholders: shared.placeholders.Publish,
		Evict:               shared.evictor.Evict,
	})
}

// Collector returns the collector of Berth's scheduler metrics. Call it after Attach.
func (e *Extension) Collector() prometheus.Collector {
	return e.shared.cache
}

// Drain stops new binds and resizes, and waits for those in flight. Call it before the Lease is released, so that
// the next leader sees every grant that this one has made.
func (e *Extension) Drain() {
	e.shared.resizes.Drain()
	for _, plugin := range e.plugins {
		plugin.binder.Drain()
	}
	e.flushScheduledEvents()
}
