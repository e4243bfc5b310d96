// Command berth-agent injects a node's GPUs into containers, and limits each container to its VRAM budget.
package main

import (
	"fmt"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"

	"github.com/berth-sh/berth/pkg/agent/daemon"
	"github.com/berth-sh/berth/pkg/agent/doctor"
	"github.com/berth-sh/berth/pkg/agent/latencybench"
	"github.com/berth-sh/berth/pkg/agent/nri"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/intel"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
)

func main() {
	if err := cli.RunNoErrOutput(newCommand()); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// newCommand connects the vendors' drivers to the agent and its subcommands. The drivers are created in callbacks,
// because they depend on flags that have not been parsed yet.
func newCommand() *cobra.Command {
	opts := &daemon.Options{}
	command := daemon.NewCommand(opts, func(logger logr.Logger) []device.Driver {
		return []device.Driver{intel.NewDriver(opts.HostRoot), nvidia.NewDriver(newNVIDIAOptions(opts, logger))}
	})
	command.AddCommand(
		cuda.NewInspectCommand(),
		doctor.NewCommand(func() ([]device.Driver, *nri.Connector) {
			return []device.Driver{intel.NewDriver(opts.HostRoot), newReadOnlyNVIDIADriver(opts)}, &opts.Connector
		}),
		latencybench.NewCommand(func() (string, device.Driver) {
			driver := newReadOnlyNVIDIADriver(opts)
			return driver.FindCUDALibrary(), driver
		}),
	)
	return command
}

// newReadOnlyNVIDIADriver returns a driver for a subcommand, which may run at the same time as the agent.
func newReadOnlyNVIDIADriver(opts *daemon.Options) *nvidia.Driver {
	driverOptions := newNVIDIAOptions(opts, logr.Discard())
	driverOptions.ReadOnly = true
	return nvidia.NewDriver(driverOptions)
}

func newNVIDIAOptions(opts *daemon.Options, logger logr.Logger) nvidia.Options {
	return nvidia.Options{
		HostRoot:     opts.HostRoot,
		DriverRoot:   opts.NVIDIADriverRoot,
		RestartAgent: opts.Restart,
		InspectCUDA:  cuda.Inspect,
		Logger:       logger,
	}
}
