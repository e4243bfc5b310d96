// Package cli is the root command of the kubectl plugin. Each verb is a subpackage that follows kubectl's pattern:
// an Options struct with Complete, Validate and Run. Verbs read the cluster through package view, and only format
// its reports.
package cli

import (
	"io"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/cli/cards"
	"github.com/berth-sh/berth/pkg/cli/convert"
	"github.com/berth-sh/berth/pkg/cli/cordon"
	"github.com/berth-sh/berth/pkg/cli/createworker"
	"github.com/berth-sh/berth/pkg/cli/doctor"
	"github.com/berth-sh/berth/pkg/cli/drain"
	"github.com/berth-sh/berth/pkg/cli/explain"
	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/cli/plan"
	"github.com/berth-sh/berth/pkg/cli/recommend"
	"github.com/berth-sh/berth/pkg/cli/release"
	"github.com/berth-sh/berth/pkg/cli/repack"
	"github.com/berth-sh/berth/pkg/cli/resize"
	"github.com/berth-sh/berth/pkg/cli/top"
	"github.com/berth-sh/berth/pkg/cli/ui"
	"github.com/berth-sh/berth/pkg/cli/usage"
	"github.com/berth-sh/berth/pkg/cli/version"
)

const example = `  # How full are the cards?
  kubectl berth cards

  # Why is this workload waiting?
  kubectl berth explain deploy/llm

  # Is the installation healthy?
  kubectl berth doctor`

// PrintError writes an error of the command. Text from manifests or from the cluster cannot control the terminal.
func PrintError(errOut io.Writer, err error) {
	printers.PrintError(errOut, err)
}

// NewCommand returns the `kubectl berth` command. It returns its errors without printing them; see PrintError.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "kubectl-berth",
		Short:             "Show GPU allocations and usage, and why a pod is pending",
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl berth"},
		Version:           version.GetClientVersion(),
		Example:           example,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	cmd.SetOut(streams.Out)
	cmd.SetErr(streams.ErrOut)

	configFlags := genericclioptions.NewConfigFlags(true)
	configFlags.AddFlags(cmd.PersistentFlags())
	f := factory.New(configFlags, clock.RealClock{}, printers.DetectTerminal(streams.Out))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace", completion.ForNamespaces(f)))

	cmd.AddCommand(
		cards.NewCommand(f, streams),
		convert.NewCommand(f, streams),
		cordon.NewCordonCommand(f, streams),
		cordon.NewUncordonCommand(f, streams),
		createworker.NewCommand(configFlags, streams),
		doctor.NewCommand(f, streams),
		drain.NewCommand(f, streams),
		explain.NewCommand(f, streams),
		plan.NewCommand(f, streams),
		recommend.NewCommand(f, streams),
		release.NewCommand(f, streams),
		repack.NewCommand(f, streams),
		resize.NewCommand(f, streams),
		top.NewCommand(f, streams),
		ui.NewCommand(f, streams),
		usage.NewCommand(f, streams),
		version.NewCommand(f, streams),
	)
	return cmd
}
