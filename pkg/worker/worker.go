// Package worker is berth-worker, which runs a cluster's batch Jobs on a workstation that is not a Node.
//
// One goroutine makes every decision, in syncOnce, from cached state alone. It therefore yields to the desktop even while
// the API server or the container engine does not respond. The requests are made by the goroutines of the attempts, the
// engine's monitor and the status publisher.
//
//	config    the owner's configuration file
//	jobspec   validates a Job, and converts it to a container
//	capacity  decides which Jobs fit, and which must yield
//	attempt   runs one attempt of a Job
//	cards     discovers, measures and caps the cards, with the agent's code
//	cluster   the Lease, the watches and the writes to the API server
//	engine    the Docker Engine API
//	statedir  the files that survive a restart
package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/worker/attempt"
	"github.com/berth-sh/berth/pkg/worker/capacity"
	"github.com/berth-sh/berth/pkg/worker/cards"
	"github.com/berth-sh/berth/pkg/worker/cluster"
	"github.com/berth-sh/berth/pkg/worker/config"
	"github.com/berth-sh/berth/pkg/worker/engine"
	"github.com/berth-sh/berth/pkg/worker/statedir"
)

const (
	// busySyncPeriod bounds the delay of a reaction to the desktop, a pause, the hours or the end of a backoff while
	// there is a Job. idleSyncPeriod bounds the age of the GPUWorker's status otherwise.
	busySyncPeriod = 500 * time.Millisecond
	idleSyncPeriod = 5 * time.Second
	// minSyncInterval lets a burst of watch events share one synchronization.
	minSyncInterval = 20 * time.Millisecond
)

// Options are the inputs of Run.
type Options struct {
	Config  *config.Config
	Drivers []device.Driver
	// HostRoot is the directory below which the cards' files are, which is / except in tests.
	HostRoot string
}

// worker is the state of the goroutine that makes the decisions.
type worker struct {
	deps      *attempt.Dependencies
	logger    logr.Logger
	resources request.Resources
	version   string
	wakeUp    trigger
	monitor   *engineMonitor
	publisher *statusPublisher

	// hasAdopted is true once the containers of an earlier process have been adopted. No Job starts before that.
	hasAdopted bool
	engineErr  error
	// attempts and queue are keyed by Job UID.
	attempts map[types.UID]*attempt.Attempt
	queue    map[types.UID]*queuedJob
	// lastContention is the most recent contention with the desktop, and contendedAt its time.
	lastContention string
	contendedAt    time.Time
}

// trigger wakes one goroutine. Any number of calls to fire before it wakes have the effect of one.
type trigger chan struct{}

func (t trigger) fire() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// Run runs the worker until ctx ends. The containers then keep running, and the next process adopts them.
func Run(ctx context.Context, opts Options) error {
	lock, err := statedir.Dir(opts.Config.StateDirectory).Lock()
	if err != nil {
		return err
	}
	defer lock.Close() //nolint:errcheck // The descriptor only holds the lock.
	w, err := newWorker(ctx, opts)
	if err != nil {
		return err
	}

	// The connection outlives ctx, so that the last status can be written.
	connectionCtx, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	go w.deps.Cluster.Run(connectionCtx)
	var group sync.WaitGroup
	group.Go(func() { w.deps.Cards.Run(ctx) })
	group.Go(func() { w.monitor.run(ctx) })
	group.Go(func() { w.publisher.run(ctx) })
	w.runLoop(ctx)
	group.Wait()
	w.publisher.publishStopped(connectionCtx)
	return nil
}

func newWorker(ctx context.Context, opts Options) (*worker, error) {
	for index, volume := range opts.Config.Volumes {
		if _, err := os.Stat(volume.Path); err != nil {
			return nil, fmt.Errorf("checking volumes[%d].path of the configuration: %w", index, err)
		}
	}
	bootIDContent, err := os.ReadFile(filepath.Join(opts.HostRoot, "proc/sys/kernel/random/boot_id"))
	if err != nil {
		return nil, fmt.Errorf("reading the boot ID: %w", err)
	}
	bootID := strings.TrimSpace(string(bootIDContent))
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return nil, fmt.Errorf("reading the size of the machine's memory: %w", err)
	}
	wakeUp := make(trigger, 1)
	client, err := cluster.NewClient(cluster.Options{
		Kubeconfig:    opts.Config.Kubeconfig,
		Namespaces:    opts.Config.Namespaces,
		LeaseDuration: opts.Config.LeaseDuration.Duration,
		OnChange:      wakeUp.fire,
	})
	if err != nil {
		return nil, err
	}
	containerEngine, err := engine.New(opts.Config.Engine)
	if err != nil {
		return nil, err
	}
	logger := logr.FromContextOrDiscard(ctx)
	monitor := newEngineMonitor(containerEngine, client.WorkerName())
	cardOptions := cards.Options{WorkerName: client.WorkerName(), Drivers: opts.Drivers, HostRoot: opts.HostRoot, BootID: bootID, Logger: logger}
	return &worker{
		deps: &attempt.Dependencies{
			Config:        opts.Config,
			Cluster:       client,
			Engine:        containerEngine,
			Cards:         cards.NewManager(ctx, cardOptions),
			StateDir:      statedir.Dir(opts.Config.StateDirectory),
			BootID:        bootID,
			OnChange:      wakeUp.fire,
			OnEngineError: monitor.wakeUp.fire,
		},
		logger:    logger,
		resources: request.Resources{MilliCPU: int64(runtime.NumCPU()) * 1000, Memory: size.Bytes(system.Totalram) * size.Bytes(system.Unit)},
		wakeUp:    wakeUp,
		version:   getVersion(),
		monitor:   monitor,
		publisher: newStatusPublisher(client),
		engineErr: errEngineNotContacted,
		attempts:  map[types.UID]*attempt.Attempt{},
		queue:     map[types.UID]*queuedJob{},
	}, nil
}

func (w *worker) runLoop(ctx context.Context) {
	for {
		w.syncOnce(ctx, time.Now())
		time.Sleep(minSyncInterval)
		period := idleSyncPeriod
		if len(w.attempts) > 0 || len(w.queue) > 0 {
			period = busySyncPeriod
		}
		select {
		case <-ctx.Done():
			return
		case report := <-w.monitor.reports:
			w.applyEngineReport(ctx, report)
		case <-w.wakeUp:
		case <-w.deps.Cards.Changed():
		case <-time.After(period):
		}
	}
}

// syncOnce stops the Jobs that must yield, starts those that fit, and publishes the result.
func (w *worker) syncOnce(ctx context.Context, now time.Time) {
	for _, event := range w.deps.Cards.DrainEvents() {
		w.deps.Cluster.RecordEvent(event.Pod, attempt.GetJobUID(event.PodUID), event.Type, event.Reason, event.Message)
	}
	workstation := &capacity.Workstation{
		Cards:           w.deps.Cards.ListCards(),
		Resources:       w.resources,
		DesktopHeadroom: size.FromQuantity(&w.deps.Config.DesktopHeadroom.Quantity),
	}
	for jobUID, running := range w.attempts {
		state := running.State()
		switch {
		case state.IsDone:
			delete(w.attempts, jobUID)
			w.deferJob(jobUID, state.WorkerErr, now)
		case state.IsOccupying:
			workstation.Allocations = append(workstation.Allocations, state.Allocation())
			running.NotifyJobChanged()
		}
	}
	accepting := w.yieldToOwner(workstation, now)
	skippedJobs := w.syncQueue(ctx, workstation, accepting, now)
	// Before the engine's first report, the status would omit the Jobs whose containers are about to be adopted.
	if !errors.Is(w.engineErr, errEngineNotContacted) {
		w.publisher.setDesired(w.buildStatus(workstation, accepting, skippedJobs))
	}
}
