package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/worker/config"
	"github.com/berth-sh/berth/pkg/worker/statedir"
)

var errDriverChanged = errors.New("the GPU driver has changed, and only a new process can load it")

// DriverFactory creates the GPU drivers. A driver calls restart if it needs a new process.
type DriverFactory func(hostRoot string, restart func(), logger logr.Logger) []device.Driver

// NewCommand returns the berth-worker command.
func NewCommand(newDrivers DriverFactory) *cobra.Command {
	command := &cobra.Command{
		Use: "berth-worker",
		Long: `berth-worker runs a Kubernetes cluster's batch Jobs on the GPUs of a workstation that is not a Node.
It runs each Job in Docker or Podman, and yields to the workstation's own use of the cards.`,
		Version:           getVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	configPath := command.PersistentFlags().String("config", config.DefaultPath, "Path of the configuration file.")
	command.AddCommand(
		newRunCommand(configPath, newDrivers),
		newPauseCommand(configPath, true, "pause", "Stop the preemptible Jobs, and start no Job until the worker is resumed",
			"Paused. Preemptible Jobs return to the queue after their grace period, and other Jobs finish."),
		newPauseCommand(configPath, false, "resume", "Start Jobs again after a pause",
			"Resumed. Jobs start within the configured hours."),
	)
	return command
}

func newRunCommand(configPath *string, newDrivers DriverFactory) *cobra.Command {
	command := &cobra.Command{
		Use:   "run",
		Short: "Run Jobs until SIGTERM, which leaves their containers running for the next process to adopt",
		Args:  cobra.NoArgs,
	}
	hostRoot := command.Flags().String("host-root", "/", "Directory below which the cards' files in /dev, /proc and /sys are.")
	command.RunE = func(command *cobra.Command, _ []string) error {
		workerConfig, err := config.Load(*configPath)
		if err != nil {
			return err
		}
		absoluteHostRoot, err := filepath.Abs(*hostRoot)
		if err != nil {
			return fmt.Errorf("resolving --host-root: %w", err)
		}
		logger := klog.Background()
		signalCtx, stop := signal.NotifyContext(logr.NewContext(command.Context(), logger), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		ctx, cancel := context.WithCancelCause(signalCtx)
		defer cancel(nil)

		drivers := newDrivers(absoluteHostRoot, func() { cancel(errDriverChanged) }, logger)
		if err := Run(ctx, Options{Config: workerConfig, Drivers: drivers, HostRoot: absoluteHostRoot}); err != nil {
			return suggestRoot(err)
		}
		if cause := context.Cause(ctx); errors.Is(cause, errDriverChanged) {
			return cause
		}
		return nil
	}
	return command
}

func newPauseCommand(configPath *string, isPaused bool, name, description, confirmation string) *cobra.Command {
	return &cobra.Command{
		Use:   name,
		Short: description,
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			workerConfig, err := config.Load(*configPath)
			if err != nil {
				return suggestRoot(err)
			}
			if err := statedir.Dir(workerConfig.StateDirectory).SetPaused(isPaused); err != nil {
				return suggestRoot(err)
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), confirmation)
			return err
		},
	}
}

func suggestRoot(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run the command with sudo", err)
	}
	return err
}
