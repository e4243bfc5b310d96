// Package cordon implements `kubectl berth cordon` and `kubectl berth uncordon`, which set a card's spec.unschedulable.
package cordon

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/pkg/cli/internal/cardpatch"
	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
)

// longFormat and exampleFormat have the short description and the verb as their argument.
const (
	longFormat = `%s. The name of a node selects all of its cards, and does not change the Node.
The tenants of a cordoned card keep running.`
	exampleFormat = `  kubectl berth %[1]s arc-0-0000-03-00-0
  kubectl berth %[1]s arc-0
  kubectl berth %[1]s -l berth.sh/model=arc-b580 --dry-run=client`
)

// Options are the flags, arguments and dependencies of both commands.
type Options struct {
	Cards cardpatch.Options
	// Unschedulable is the desired value: true for cordon, and false for uncordon.
	Unschedulable bool

	streams genericiooptions.IOStreams
}

// NewCordonCommand returns the cordon command.
func NewCordonCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	return newCommand(f, &Options{streams: streams, Unschedulable: true}, "cordon", "Mark cards as unschedulable")
}

// NewUncordonCommand returns the uncordon command.
func NewUncordonCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	return newCommand(f, &Options{streams: streams, Unschedulable: false}, "uncordon", "Mark cards as schedulable")
}

func newCommand(f factory.Factory, o *Options, verb, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use:               verb + " " + cardpatch.Usage,
		Short:             short,
		Long:              fmt.Sprintf(longFormat, short),
		Example:           fmt.Sprintf(exampleFormat, verb),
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
	o.Cards.AddFlags(cmd)
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(f factory.Factory, args []string) error {
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.Cards.Complete(clients, o.streams.Out, args)
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	return o.Cards.Validate()
}

// Run updates the cards in order, and stops at the first error.
func (o *Options) Run(ctx context.Context) error {
	cards, err := o.Cards.ListCards(ctx)
	if err != nil {
		return err
	}
	for _, card := range cards {
		if err := o.Cards.SetUnschedulable(ctx, card, o.Unschedulable); err != nil {
			return err
		}
	}
	return o.Cards.PrintCards(cards)
}
