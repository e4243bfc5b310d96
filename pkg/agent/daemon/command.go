// Package daemon implements the berth-agent command. It connects an agent to the container runtime and the API server,
// and serves its metrics and health endpoints. The caller supplies the GPU drivers.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

// errRestartRequested is the cancellation cause that Options.Restart sets.
var errRestartRequested = errors.New("restart requested")

// DriverFactory creates the GPU drivers of the node.
type DriverFactory func(logger logr.Logger) []device.Driver

// NewCommand returns the berth-agent command. The command fills in opts before it calls newDrivers or any subcommand.
func NewCommand(opts *Options, newDrivers DriverFactory) *cobra.Command {
	command := &cobra.Command{
		Use: "berth-agent",
		Long: `berth-agent discovers a node's GPUs, injects the granted cards into each container,
and limits each container to its VRAM budget. It runs as root on every GPU node.`,
		Args:              cobra.NoArgs,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(*cobra.Command, []string) error {
			return opts.complete()
		},
		RunE: func(*cobra.Command, []string) error {
			if err := opts.validate(); err != nil {
				return err
			}
			return runUntilSignalOrRestart(opts, newDrivers)
		},
	}
	opts.addFlags(command.Flags())
	opts.addPersistentFlags(command.PersistentFlags())
	return command
}

// runUntilSignalOrRestart runs the agent. If a driver has called opts.Restart, it then replaces the process with a new
// one.
func runUntilSignalOrRestart(opts *Options, newDrivers DriverFactory) error {
	logger := klog.Background()
	log.SetLogger(logger)
	ctx, cancel := context.WithCancelCause(logr.NewContext(signals.SetupSignalHandler(), logger))
	defer cancel(nil)
	opts.Restart = func() { cancel(errRestartRequested) }

	err := runAgent(ctx, opts, newDrivers(logger))
	if !errors.Is(context.Cause(ctx), errRestartRequested) {
		return err
	}
	logger.Info("Restarting to load a new driver")
	klog.Flush()
	// Exec returns only if it fails.
	err = unix.Exec("/proc/self/exe", os.Args, os.Environ())
	return fmt.Errorf("restarting berth-agent: %w", err)
}

// runAgent runs the agent until stopCtx ends, and then shuts it down.
func runAgent(stopCtx context.Context, opts *Options, drivers []device.Driver) error {
	logger := logr.FromContextOrDiscard(stopCtx)
	cluster, err := newClusterConnection(opts)
	if err != nil {
		return err
	}
	bootID, err := os.ReadFile(filepath.Join(opts.HostRoot, "proc/sys/kernel/random/boot_id"))
	if err != nil {
		return fmt.Errorf("reading the boot ID (check that the node's file system is mounted at --host-root): %w", err)
	}
	stateDir := hostfs.Resolve(opts.HostRoot, opts.stateDir)
	connector := opts.Connector
	connector.Logger = logger

	// The components outlive stopCtx, so that they serve the containers that start during the shutdown.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopCtx))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	health := &healthChecker{}
	group.Go(func() error { return health.serve(ctx, opts.healthAddress) })

	standbyCtx, stopStandby := context.WithCancel(stopCtx)
	defer stopStandby()
	// A standby whose health server has failed exits at once, while the other agent still serves the node.
	context.AfterFunc(ctx, stopStandby)
	preflight := func() error { return runPreflight(standbyCtx, cluster.clientset, opts.Node, stateDir) }
	lockedDir, err := acquireNode(standbyCtx, stateDir, connector, preflight, func() { health.isStandby.Store(true) })
	if errors.Is(err, context.Canceled) {
		cancel()
		return group.Wait()
	}
	if err != nil {
		return err
	}
	defer lockedDir.Close() //nolint:errcheck // The descriptor only holds the lock.

	nodeAgent := agent.New(ctx, agent.Options{
		Node:             opts.Node,
		Drivers:          drivers,
		StateDir:         stateDir,
		HostRoot:         opts.HostRoot,
		BootID:           strings.TrimSpace(string(bootID)),
		ExemptNamespaces: opts.ExemptNamespaces,
		Period:           opts.Period,
		SamplePeriod:     opts.SamplePeriod,
		Logger:           logger,
	})
	health.agent.Store(nodeAgent)
	connector.Agent = nodeAgent
	connector.OnConnect = stopStandby

	// The components start together, so that containers are served even while the API server is unavailable.
	group.Go(func() error {
		nodeAgent.Run(ctx)
		return nil
	})
	group.Go(func() error {
		connector.Run(ctx)
		return nil
	})
	group.Go(func() error { return cluster.runSync(ctx, stopCtx, opts, nodeAgent, drivers) })

	select {
	case <-ctx.Done():
		return group.Wait()
	case <-stopCtx.Done():
	}
	// A restart must not wait for pending tenants, because they may be waiting for the driver that it loads.
	if !errors.Is(context.Cause(stopCtx), errRestartRequested) {
		err := prepareShutdown(ctx, cluster.clientset, opts, func() bool { return hasStandby(stateDir) })
		if err != nil {
			logger.Error(err, "Shutting down although tenants may start without their cards")
		}
	}
	cancel()
	return group.Wait()
}
