// Package usage meters what each pod is granted and uses. It records the chargeback history in GPUUsageRecords, copies
// each namespace's part to NamespaceUsages, and exports both as metrics.
package usage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpuusagerecords,verbs=get;list;create;update;deletecollection
// +kubebuilder:rbac:groups=berth.sh,resources=namespaceusages,verbs=list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch

const (
	// currentSyncsPerPeriod is how often the current measurements are copied within Options.Period.
	currentSyncsPerPeriod = 4
	// finalWriteTimeout bounds the write of the history during a shutdown.
	finalWriteTimeout = 5 * time.Second
	maxRetentionDays  = 400
)

// Options configure the chargeback history.
type Options struct {
	// Period is how often the history is written.
	Period time.Duration
	// RetentionDays is the number of days before the current one for which records are kept.
	RetentionDays int
	// LabelKeys are the keys of the pod and namespace labels that are recorded.
	LabelKeys []string
}

// NewDefaultOptions returns the defaults of berth-controller's flags.
func NewDefaultOptions() Options {
	return Options{
		Period:        time.Minute,
		RetentionDays: 93,
		LabelKeys: []string{
			"team", "owner", "project", "cost-center", "environment", "app", "app.kubernetes.io/part-of", "kueue.x-k8s.io/queue-name",
		},
	}
}

// Validate returns an error that names the flag of the first invalid option.
func (o Options) Validate() error {
	if o.Period < time.Second || o.Period > 5*time.Minute {
		return fmt.Errorf("--usage-period is %s, but must be between 1s and 5m", o.Period)
	}
	if o.RetentionDays < 1 || o.RetentionDays > maxRetentionDays {
		return fmt.Errorf("--usage-retention-days is %d, but must be between 1 and %d", o.RetentionDays, maxRetentionDays)
	}
	for _, key := range o.LabelKeys {
		if problems := validation.IsQualifiedName(key); len(problems) > 0 {
			return fmt.Errorf("--usage-labels has the invalid label key %q: %s", key, strings.Join(problems, "; "))
		}
	}
	return nil
}

// SetupWithManager makes mgr meter usage while it is the leader.
func SetupWithManager(mgr manager.Manager, clock clock.PassiveClock, options Options) error {
	options.LabelKeys = slices.Compact(slices.Sorted(slices.Values(options.LabelKeys)))
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return run(log.IntoContext(ctx, mgr.GetLogger().WithName("usage")), mgr, clock, options)
	}))
}

// run meters usage until ctx is canceled, and then writes the history once more.
func run(ctx context.Context, mgr manager.Manager, clock clock.PassiveClock, options Options) error {
	meter := newEventMeter(clock, options.LabelKeys)
	if err := meter.watch(ctx, mgr.GetCache()); err != nil {
		return err
	}
	collector := newCollector(meter, clock)
	if err := runtimemetrics.Registry.Register(collector); err != nil {
		return fmt.Errorf("registering the usage metrics: %w", err)
	}
	recorder := newRecorder(mgr.GetClient(), mgr.GetAPIReader(), meter, collector, options)
	publisher := newPublisher(mgr.GetClient(), mgr.GetAPIReader(), meter)

	var group sync.WaitGroup
	group.Go(func() {
		runPeriodically(ctx, options.Period, "Could not write the usage history", recorder.writeHistory)
	})
	group.Go(func() {
		runPeriodically(ctx, options.Period/currentSyncsPerPeriod, "Could not copy the current usage to namespaces", publisher.syncCurrent)
	})
	group.Go(func() {
		runPeriodically(ctx, options.Period, "Could not copy the usage history to namespaces", func(ctx context.Context) error {
			return publisher.syncHistory(ctx, collector.getRecordedThrough())
		})
	})
	group.Wait()

	finalCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalWriteTimeout)
	defer cancel()
	if err := recorder.writeHistory(finalCtx); err != nil {
		log.FromContext(ctx).Error(err, "Could not write the usage history during the shutdown")
	}
	return nil
}

// runPeriodically calls action, with a pause of period after each call, until ctx is canceled.
func runPeriodically(ctx context.Context, period time.Duration, failureMessage string, action func(context.Context) error) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := action(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, failureMessage)
		}
	}, period)
}
