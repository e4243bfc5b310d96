// Package doctor implements berth-agent doctor, which checks the cards, drivers and container runtime of a node. The
// command needs no cluster, and changes no card and no container.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/pkg/agent/nri"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia/jetson"
)

// NodeFactory returns the device drivers and the runtime connector of the node. It is called after flags are parsed.
type NodeFactory func() ([]device.Driver, *nri.Connector)

type options struct {
	newNode        NodeFactory
	watchDuration  time.Duration
	tegrastatsPath string
	maxMHz         int
}

// NewCommand returns the doctor command.
func NewCommand(newNode NodeFactory) *cobra.Command {
	o := &options{newNode: newNode}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this node's cards, driver, runtime and clocks",
		Long: `Check this node's cards, their driver and caps, the container runtime, the power mode,
and whether the clock is throttled. The command needs no cluster, and changes no setting of a card.
Run it as root while the GPU is busy, because throttling cannot be detected on an idle GPU.
The exit status is 1 if a check fails.`,
		Example: "  sudo berth-agent doctor --watch 1m\n  berth-agent doctor --tegrastats tegrastats.log",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.watchDuration, "watch", 5*time.Second, "How long to sample the clocks. 0 skips the clock check.")
	flags.StringVar(&o.tegrastatsPath, "tegrastats", "", "Check the clock in a tegrastats log instead of checking this node.")
	flags.IntVar(&o.maxMHz, "max-mhz", 0,
		"With --tegrastats, the GPU clock that the power mode allows. The default is the highest in the log.")
	return cmd
}

func (o *options) run(ctx context.Context, out io.Writer) error {
	var report diagnostics.Report
	if o.tegrastatsPath == "" {
		drivers, connector := o.newNode()
		needsCDI := checkCards(ctx, &report, drivers, o.watchDuration)
		checkRuntime(ctx, &report, connector, needsCDI)
	} else if err := o.checkTegrastatsLog(&report); err != nil {
		return fmt.Errorf("%s: %w", o.tegrastatsPath, err)
	}
	if err := report.Print(out); err != nil {
		return fmt.Errorf("printing the report: %w", err)
	}
	return report.Err()
}

func (o *options) checkTegrastatsLog(report *diagnostics.Report) error {
	file, err := os.Open(o.tegrastatsPath)
	if err != nil {
		// The caller adds the path.
		return errors.Unwrap(err)
	}
	defer file.Close() //nolint:errcheck // The file is only read.
	samples, err := jetson.ParseTegrastats(file)
	if err != nil {
		return err
	}
	for i := range samples {
		samples[i].GPU.MaxMHz = max(samples[i].GPU.MaxMHz, o.maxMHz)
	}
	report.StartSection(o.tegrastatsPath)
	isMaxEstimated := o.maxMHz <= 0
	checkClock(report, samples, isMaxEstimated)
	return nil
}
