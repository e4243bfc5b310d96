// Package watch implements --watch: it repeats a command's output whenever that output changes.
package watch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
)

const (
	// minInterval is the shortest time between two refreshes.
	minInterval = 2 * time.Second
	// intervalFactor makes the interval at least this multiple of the last refresh's duration, which limits the load
	// on the API server of a large cluster.
	intervalFactor = 5
)

// PrintFunc reads the cluster and writes a command's complete output once.
type PrintFunc func(ctx context.Context, streams genericiooptions.IOStreams) error

// Options is the --watch flag, and what the refresh loop needs.
type Options struct {
	Enabled bool

	clock     clock.Clock
	separator string
}

// AddFlags registers --watch.
func (o *Options) AddFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&o.Enabled, "watch", "w", false, "Keep running, and print the output again whenever it changes.")
}

// Complete sets the clock of the refresh loop, and the text that is written between two outputs.
func (o *Options) Complete(clock clock.Clock, separator string) {
	o.clock = clock
	o.separator = separator
}

// Run calls printOutput once or, with --watch, periodically until ctx is done. An error that follows a successful
// refresh is printed as a warning, and the watch continues.
func (o *Options) Run(ctx context.Context, streams genericiooptions.IOStreams, printOutput PrintFunc) error {
	if !o.Enabled {
		return printOutput(ctx, streams)
	}
	var previous output
	for {
		startTime := o.clock.Now()
		current, err := captureOutput(ctx, printOutput)
		if err != nil && previous.isEmpty() {
			return err
		}
		if current != previous {
			if err := o.writeOutput(streams, current, previous.isEmpty()); err != nil {
				return err
			}
			previous = current
		}
		select {
		case <-ctx.Done():
			return nil
		case <-o.clock.After(max(minInterval, intervalFactor*o.clock.Since(startTime))):
		}
	}
}

// output is what one refresh wrote.
type output struct {
	stdout string
	stderr string
}

func (o output) isEmpty() bool {
	return o == output{}
}

// captureOutput runs one refresh. If that fails, the output ends with the error as a warning.
func captureOutput(ctx context.Context, printOutput PrintFunc) (output, error) {
	var stdout bytes.Buffer
	var stderr bytes.Buffer
	err := printOutput(ctx, genericiooptions.IOStreams{Out: &stdout, ErrOut: &stderr})
	if err != nil {
		printers.PrintWarningf(&stderr, "%s", err)
	}
	return output{stdout: stdout.String(), stderr: stderr.String()}, err
}

func (o *Options) writeOutput(streams genericiooptions.IOStreams, current output, isFirst bool) error {
	// A failure to write warnings should not end the watch.
	_, _ = io.WriteString(streams.ErrOut, current.stderr)
	text := current.stdout
	if !isFirst {
		text = o.separator + text
	}
	if _, err := io.WriteString(streams.Out, text); err != nil {
		return fmt.Errorf("writing the output: %w", err)
	}
	return nil
}
