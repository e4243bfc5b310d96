// Package top implements `kubectl berth top`, which shows each container's budget and measured usage.
package top

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/cli/internal/usagetable"
	"github.com/berth-sh/berth/pkg/cli/internal/watch"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `Show each container's budget and measured usage, for each card.

BUDGET is the guaranteed VRAM. For a burstable container, NOTES has its limit, its current cap and
what it borrows. NOTES also shows a resize that is not complete.

PEAK is the maximum of the last 24 hours. UPDATED is the time since the card's measurements last changed
significantly; with --watch, it is the time of that change. "?" means that a value is not measured.
IDLE is how long the container has had no load, from five minutes on. Where power is measured or
declared, WATTS is the container's share of the card's power usage above idle, and then its
berth.sh/watts, as in 7/9. With -A, processes that belong to no pod are shown too.

Jobs on workers follow in their own table. With --no-headers, they have the same columns as pods, with
job/NAME as the pod, and NOTES begins with "worker".`

const example = `  kubectl berth top
  kubectl berth top -A dgx-0
  kubectl berth top -A --sort-by=used
  kubectl berth top -A --sort-by=idle`

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags
	Scope      flags.NamespaceScope
	Watch      watch.Options
	Query      view.CardQuery

	reader  *view.Reader
	printer usagetable.Printer
}

// NewCommand returns the top command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:               "top [NODE | CARD | WORKER]...",
		Short:             "Show each container's budget and usage",
		Long:              long,
		Example:           example,
		ValidArgsFunction: completion.ForCards(f),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.Complete(f, args); err != nil {
				return err
			}
			if err := o.Validate(); err != nil {
				return err
			}
			return o.Run(cmd.Context())
		},
	}
	o.PrintFlags.AddFlags(cmd)
	o.PrintFlags.AddTableFlags(cmd, usagetable.ListSortKeys())
	o.Scope.AddFlags(cmd)
	o.Watch.AddFlags(cmd)
	flags.AddSelectorFlag(cmd, &o.Query.Selector, flags.CardSelectorUsage)
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(f factory.Factory, args []string) error {
	if err := o.Scope.Complete(f); err != nil {
		return err
	}
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.reader = view.NewReader(clients)
	o.PrintFlags.Terminal = f.Terminal()
	o.printer = usagetable.Printer{
		PrintFlags:     o.PrintFlags,
		Scope:          o.Scope,
		Clock:          f.Clock(),
		ShowTimestamps: o.Watch.Enabled,
	}
	o.Query.Names = args
	o.Watch.Complete(f.Clock(), o.PrintFlags.DocumentSeparator())
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	return o.PrintFlags.Validate()
}

// Run prints the usage on the selected cards.
func (o *Options) Run(ctx context.Context) error {
	return o.Watch.Run(ctx, o.IOStreams, o.printUsage)
}

// printUsage prints the usage on the selected cards. A user who cannot read GPUCards gets the usage of the current
// namespace instead, unless the flags need cluster-wide data.
func (o *Options) printUsage(ctx context.Context, streams genericiooptions.IOStreams) error {
	namespace := o.Scope.Name
	var usages []view.Usage
	workers, err := o.reader.ReadWithWorkers(ctx, o.Query, namespace, func(query view.CardQuery) (err error) {
		usages, err = o.reader.ReadUsage(ctx, query, namespace)
		return err
	})
	if apierrors.IsForbidden(err) && !o.Scope.AllNamespaces && !o.Query.HasSelector() {
		return o.printer.PrintNamespaceUsage(ctx, streams, o.reader, o.Query.Names)
	}
	if err != nil {
		return err
	}
	if len(usages) == 0 && len(workers) == 0 && o.Query.HasSelector() {
		printers.PrintWarningf(streams.ErrOut, "--selector selects GPUCards, not pods")
	}
	if !o.Scope.AllNamespaces {
		usages = slices.DeleteFunc(usages, func(usage view.Usage) bool { return usage.Namespace != namespace })
	}
	return o.printer.Print(streams, usages, workers)
}
