// Package release implements `kubectl berth release`, which ends a card's quarantine and clears its throttling history.
package release

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/cardpatch"
	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
)

const long = `Release a card from quarantine. If the card is still faulty, its recovery starts again.
This also clears the power usage at which the card's clock was last throttled, and its excluded workloads.
The name of a node selects all of its cards.`

const example = `  kubectl berth release arc-0-0000-03-00-0
  kubectl berth release arc-0 --dry-run=client`

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	Cards cardpatch.Options

	clock clock.PassiveClock
}

// NewCommand returns the release command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:               "release " + cardpatch.Usage,
		Short:             "Release a card from quarantine, and clear its clock throttling history",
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
	o.Cards.AddFlags(cmd)
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(f factory.Factory, args []string) error {
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.clock = f.Clock()
	o.Cards.Complete(clients, o.Out, args)
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	return o.Cards.Validate()
}

// Run releases the cards in order, and stops at the first error.
func (o *Options) Run(ctx context.Context) error {
	cards, err := o.Cards.ListCards(ctx)
	if err != nil {
		return err
	}
	for _, card := range cards {
		if err := o.releaseCard(ctx, card); err != nil {
			return err
		}
	}
	return o.Cards.PrintCards(cards)
}

// releaseCard sets the card's spec.releasedAt, unless the card has no state to clear.
func (o *Options) releaseCard(ctx context.Context, card *v1alpha1.GPUCard) error {
	if !needsRelease(&card.Status) {
		return o.Cards.PrintOutcome(card, "is not quarantined, and has no throttling history")
	}

	// The agent and the controller act only on a change of the field, whose resolution is one second.
	releasedAt := o.clock.Now().Truncate(time.Second)
	if previous := card.Spec.ReleasedAt; previous != nil && previous.Time.Equal(releasedAt) {
		releasedAt = releasedAt.Add(time.Second)
	}
	patch := fmt.Appendf(nil, `{"spec":{"releasedAt":%q}}`, releasedAt.UTC().Format(time.RFC3339))
	if err := o.Cards.PatchCard(ctx, card, patch); err != nil {
		return err
	}
	return o.Cards.PrintOutcome(card, "released")
}

func needsRelease(status *v1alpha1.GPUCardStatus) bool {
	isQuarantined := meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionQuarantined)
	hasExcludedWorkloads := len(status.Shed) > 0
	wasThrottled := status.Power != nil && status.Power.SagWatts > 0
	return isQuarantined || hasExcludedWorkloads || wasThrottled
}
