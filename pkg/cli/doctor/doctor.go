// Package doctor implements `kubectl berth doctor`, which checks an installation.
package doctor

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `Check the cluster, Berth's components, the cards and the pending pods, and show the next step for each problem.
The command changes nothing, and exits with status 1 if a check fails.`

const example = `  kubectl berth doctor
  kubectl berth doctor -o jsonpath='{.verdict}'`

// DiagnosticsReport is the result of each check, and the overall verdict.
type DiagnosticsReport struct {
	metav1.TypeMeta `json:",inline"`
	// Verdict is Passed, Warnings, Unknown or Failed.
	Verdict diagnostics.Verdict `json:"verdict"`
	// Checks are in the order in which they ran.
	Checks []diagnostics.Check `json:"checks"`
}

// Options are the flags and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags

	reader *view.Reader
	clock  clock.PassiveClock
}

// NewCommand returns the doctor command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Check an installation",
		Long:    long,
		Example: example,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.Complete(f); err != nil {
				return err
			}
			if err := o.Validate(); err != nil {
				return err
			}
			return o.Run(cmd.Context())
		},
	}
	o.PrintFlags.AddFlags(cmd)
	return cmd
}

// Complete fills in the options that come from the environment.
func (o *Options) Complete(f factory.Factory) error {
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.reader = view.NewReader(clients)
	o.PrintFlags.Terminal = f.Terminal()
	o.clock = f.Clock()
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	return o.PrintFlags.Validate()
}

// Run prints the report. It returns diagnostics.ErrCheckFailed if a check failed.
func (o *Options) Run(ctx context.Context) error {
	report, err := o.reader.RunDiagnostics(ctx, o.clock.Now())
	if err != nil {
		return err
	}
	if err := o.printReport(report); err != nil {
		return err
	}
	return report.Err()
}

func (o *Options) printReport(report *diagnostics.Report) error {
	if o.PrintFlags.IsStructured() {
		var checkNames []string
		for _, check := range report.Checks {
			checkNames = append(checkNames, "check/"+check.Name)
		}
		structured := DiagnosticsReport{TypeMeta: view.NewReportMeta("DiagnosticsReport"), Verdict: report.ComputeVerdict(), Checks: report.Checks}
		return o.PrintFlags.PrintStructured(o.Out, structured, checkNames)
	}
	var unwrapped strings.Builder
	if err := report.Print(&unwrapped); err != nil {
		return err
	}
	var text printers.Text
	for line := range strings.Lines(unwrapped.String()) {
		text.AddLinef("%s", line)
	}
	return o.PrintFlags.PrintText(o.Out, &text)
}
