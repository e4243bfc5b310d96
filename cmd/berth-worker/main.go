// Command berth-worker runs a cluster's batch Jobs on the GPUs of a workstation that is not a Node.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/intel"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
	"github.com/berth-sh/berth/pkg/worker"
)

func main() {
	command := worker.NewCommand(newDrivers)
	// cuda.Inspect executes this program with this subcommand.
	command.AddCommand(cuda.NewInspectCommand())
	logFlags := flag.NewFlagSet("klog", flag.ExitOnError)
	klog.InitFlags(logFlags)
	command.PersistentFlags().AddGoFlag(logFlags.Lookup("v"))

	err := command.Execute()
	klog.Flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func newDrivers(hostRoot string, restart func(), logger logr.Logger) []device.Driver {
	nvidiaOptions := nvidia.Options{HostRoot: hostRoot, RestartAgent: restart, InspectCUDA: cuda.Inspect, Logger: logger}
	return []device.Driver{intel.NewDriver(hostRoot), nvidia.NewDriver(nvidiaOptions)}
}
