package latencybench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
)

const (
	maxWarmUp = 2 * time.Second
	// backgroundPercentStep is the difference in background load between consecutive trials.
	backgroundPercentStep = 25
)

// DriverFactory returns the path of the CUDA library and the NVIDIA driver of the node. It is called after flags are
// parsed.
type DriverFactory func() (cudaLibraryPath string, nvidiaDriver device.Driver)

type options struct {
	newDriver   DriverFactory
	gpuIndex    int
	busyPercent int
	period      time.Duration
	duration    time.Duration
}

// NewCommand returns the probe command.
func NewCommand(newDriver DriverFactory) *cobra.Command {
	o := &options{newDriver: newDriver}
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Measure the share of late frames under background load, with and without SM partitions",
		Long: `Run a periodic task on an NVIDIA GPU, first alone and then with a background task at
increasing load. The two tasks time-slice the whole GPU in the first five trials, and run in
two Green Contexts in the last five. The command loads the GPU fully, so use a card that has
no tenants. No setting is changed.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.validate(); err != nil {
				return err
			}
			return o.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&o.gpuIndex, "gpu", 0, "The CUDA index of the GPU.")
	flags.DurationVar(&o.period, "period", 33*time.Millisecond, "The time from one frame to the next, and each frame's deadline.")
	flags.IntVar(&o.busyPercent, "busy-percent", 70, "How much of the period a frame takes, alone on half of the SMs.")
	flags.DurationVar(&o.duration, "duration", 10*time.Second, "The length of each of the ten trials.")
	return cmd
}

func (o *options) validate() error {
	switch {
	case o.period < time.Millisecond:
		return fmt.Errorf("--period is %s, and must be at least 1ms", o.period)
	case o.duration < o.period:
		return fmt.Errorf("--duration is %s, and must be at least the period of %s", o.duration, o.period)
	case o.busyPercent < 1 || o.busyPercent > 100:
		return fmt.Errorf("--busy-percent is %d, and must be from 1 to 100", o.busyPercent)
	default:
		return nil
	}
}

// run creates a time-sliced and, if the GPU supports it, a partitioned pair of workers. It then calibrates the size of
// a frame, and runs the trials on each pair.
func (o *options) run(ctx context.Context, out io.Writer) (err error) {
	libraryPath, driver := o.newDriver()
	gpu, err := openGPU(libraryPath, o.gpuIndex)
	if err != nil {
		return err
	}
	trial := Trial{Period: o.period, Duration: o.duration, ClockReader: findClockReader(ctx, driver, gpu)}

	timeSliced, err := gpu.NewTimeSlicedWorkers()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, timeSliced.Close()) }()
	workerPairs := []cuda.WorkerPair{timeSliced}

	// --busy-percent refers to half of the SMs. Without partitions, the whole GPU is assumed to be twice as fast.
	frameDuration := o.period * time.Duration(o.busyPercent) / 100
	var calibrationWorker *cuda.Worker
	partitioned, partitionErr := gpu.NewPartitionedWorkers()
	if partitionErr == nil {
		defer func() { err = errors.Join(err, partitioned.Close()) }()
		workerPairs = append(workerPairs, partitioned)
		calibrationWorker = partitioned[0]
	} else {
		_, _ = fmt.Fprintf(out, "No partitioned trials: %v.\n", partitionErr)
		frameDuration /= 2
		calibrationWorker = timeSliced[0]
	}
	trial.BlockCount, err = Calibrate(ctx, calibrationWorker.RunKernel, frameDuration, min(o.duration, maxWarmUp))
	if err != nil {
		return err
	}

	if err := printHeader(out, gpu.UUID, o.period); err != nil {
		return err
	}
	for _, workers := range workerPairs {
		if err := runTrials(ctx, out, trial, workers); err != nil {
			return err
		}
	}
	return nil
}

// runTrials runs trial on workers at each level of background load, and prints the results.
func runTrials(ctx context.Context, out io.Writer, trial Trial, workers cuda.WorkerPair) error {
	sharing := "whole GPU"
	if workers[0].SMCount > 0 {
		sharing = fmt.Sprintf("%d+%d SMs", workers[0].SMCount, workers[1].SMCount)
	}
	trial.RunFrame = workers[0].RunKernel
	trial.RunBackground = workers[1].RunKernel
	for backgroundPercent := 0; backgroundPercent <= 100; backgroundPercent += backgroundPercentStep {
		trial.BackgroundLoad = float64(backgroundPercent) / 100
		result, err := trial.Run(ctx)
		if err != nil {
			return err
		}
		if err := printResult(out, sharing, backgroundPercent, result); err != nil {
			return err
		}
	}
	return nil
}

func openGPU(libraryPath string, index int) (*cuda.GPU, error) {
	library, err := cuda.Open(libraryPath)
	if err != nil {
		return nil, err
	}
	gpus, err := library.ListGPUs()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(gpus) {
		return nil, fmt.Errorf("there is no GPU %d: CUDA reports %d, numbered from 0", index, len(gpus))
	}
	return gpus[index], nil
}

// findClockReader returns the device that corresponds to gpu, or nil. The benchmark can run without clock samples.
func findClockReader(ctx context.Context, driver device.Driver, gpu *cuda.GPU) device.ClockReader {
	cards, _ := driver.ListDevices(ctx)
	for _, card := range cards {
		// An integrated GPU has no PCI address, and is the only GPU of its node.
		if reader, ok := card.(device.ClockReader); ok && (card.Address() == gpu.Address || gpu.Integrated) {
			return reader
		}
	}
	return nil
}
