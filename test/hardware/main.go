// Command berth-hardware-test runs the agent's device code on the GPUs of this machine, against child processes that
// allocate VRAM. It needs only a driver, and changes no setting of a card. It prints a report, and writes a recording
// of the driver's replies that TestRecordings can replay.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var outputPath, driverRoot string
	command := &cobra.Command{
		Use:          "berth-hardware-test",
		Short:        "Test Berth's device code on the GPUs of this machine",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return testMachine(cmd.Context(), cmd.OutOrStdout(), driverRoot, outputPath)
		},
	}
	command.Flags().StringVarP(&outputPath, "output", "o", "berth-hardware-recording.json",
		"The file to write the report and the driver's replies to.")
	command.Flags().StringVar(&driverRoot, "nvidia-driver-root", "",
		"The root directory of NVIDIA's driver, if it is neither / nor the GPU Operator's.")
	command.CompletionOptions.DisableDefaultCmd = true
	command.AddCommand(cuda.NewInspectCommand(), newTenantCommand())
	return command
}

func testMachine(ctx context.Context, out io.Writer, driverRoot, outputPath string) (err error) {
	if err := checkAgentIsNotRunning(); err != nil {
		return err
	}
	// The file is created first, so that an invalid path does not waste a run.
	output, err := os.Create(outputPath)
	if err != nil {
		return fmt.Errorf("creating the recording: %w", err)
	}
	defer func() { err = errors.Join(err, output.Close()) }()

	cgroups := newCgroupTree("/sys/fs/cgroup")
	defer func() { err = errors.Join(err, cgroups.remove()) }()
	launcher := &processLauncher{
		cgroups:     cgroups,
		cudaLibrary: nvidia.NewDriver(nvidia.Options{HostRoot: "/", DriverRoot: driverRoot}).FindCUDALibrary(),
	}
	result, err := runSuite(ctx, out, machine{
		nvidiaOptions: nvidia.Options{
			HostRoot:    "/",
			DriverRoot:  driverRoot,
			InspectCUDA: cuda.Inspect,
			LoadNVML:    func(path string) nvml.Interface { return nvml.New(nvml.WithLibraryPath(path)) },
		},
		startTenant: launcher.startTenant,
	})
	if writeErr := result.write(output); writeErr != nil {
		return errors.Join(err, writeErr)
	}
	_, _ = fmt.Fprintf(out, "\nWrote %s. The file includes the cards' UUIDs and the IDs of the processes that use them.\n", outputPath)
	return err
}
