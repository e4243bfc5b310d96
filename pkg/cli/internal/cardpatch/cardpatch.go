// Package cardpatch selects and patches GPUCards for the verbs that change cards, with kubectl's --selector, --dry-run
// and --output.
package cardpatch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/names"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/view"
)

// Usage is the syntax of the arguments, for a command's Use.
const Usage = "(CARD | NODE)... | -l SELECTOR"

// Options are the flags and arguments that the verbs share.
type Options struct {
	PrintFlags printers.Flags
	DryRun     flags.DryRun
	Query      view.CardQuery

	clients *view.Clients
	out     io.Writer
}

// AddFlags registers --selector, --dry-run and --output.
func (o *Options) AddFlags(cmd *cobra.Command) {
	o.PrintFlags.AddFlags(cmd)
	o.DryRun.AddFlag(cmd)
	flags.AddSelectorFlag(cmd, &o.Query.Selector, flags.CardSelectorUsage)
}

// Complete sets the clients, the standard output, and the names in the arguments.
func (o *Options) Complete(clients *view.Clients, out io.Writer, args []string) {
	o.clients = clients
	o.out = out
	for _, argument := range args {
		o.Query.Names = append(o.Query.Names, names.ParseCard(argument))
	}
}

// Validate returns an error if the options are invalid, or would select every card.
func (o *Options) Validate() error {
	if len(o.Query.Names) == 0 && !o.Query.HasSelector() {
		return errors.New("specify the name of a GPUCard or of a node, or --selector; kubectl berth cards lists them")
	}
	for _, name := range o.Query.Names {
		if err := names.ValidateCard(name); err != nil {
			return err
		}
	}
	return o.PrintFlags.Validate()
}

// ListCards returns the selected cards. It returns an error if there are none.
func (o *Options) ListCards(ctx context.Context) ([]*v1alpha1.GPUCard, error) {
	cards, err := view.NewReader(o.clients).ListCardObjects(ctx, o.Query)
	if err == nil && len(cards) == 0 {
		return nil, fmt.Errorf("no GPUCard matches --selector %q", o.Query.Selector)
	}
	return cards, err
}

// PatchCard applies a JSON merge patch, unless this is a dry run, and sets card to the result.
func (o *Options) PatchCard(ctx context.Context, card *v1alpha1.GPUCard, patch []byte) error {
	if o.DryRun.IsClient() {
		// Decoding into an existing value merges the fields that the patch sets.
		return json.Unmarshal(patch, card)
	}
	options := metav1.PatchOptions{DryRun: o.DryRun.APIOptions()}
	patched, err := o.clients.Berth.BerthV1alpha1().GPUCards().Patch(ctx, card.Name, types.MergePatchType, patch, options)
	if err != nil {
		return fmt.Errorf("patching GPUCard %q with %s: %w", card.Name, patch, err)
	}
	*card = *patched
	return nil
}

// SetUnschedulable patches a card unless it already has the desired value, and prints the outcome.
func (o *Options) SetUnschedulable(ctx context.Context, card *v1alpha1.GPUCard, desired bool) error {
	outcome := "uncordoned"
	if desired {
		outcome = "cordoned"
	}
	if card.Spec.Unschedulable == desired {
		return o.PrintOutcome(card, "already "+outcome)
	}
	if err := o.PatchCard(ctx, card, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, desired)); err != nil {
		return err
	}
	return o.PrintOutcome(card, outcome)
}

// PrintOutcome writes a line such as "gpucard.berth.sh/a cordoned", unless the format is structured.
func (o *Options) PrintOutcome(card *v1alpha1.GPUCard, outcome string) error {
	if o.PrintFlags.IsStructured() {
		return nil
	}
	return printers.PrintLinef(o.out, "%s %s%s", names.FormatCard(card.Name), outcome, o.DryRun.Suffix())
}

// PrintCards writes cards as a List, if the format is structured.
func (o *Options) PrintCards(cards []*v1alpha1.GPUCard) error {
	if !o.PrintFlags.IsStructured() {
		return nil
	}
	var cardNames []string
	for _, card := range cards {
		printers.PrepareObject(card, v1alpha1.SchemeGroupVersion.WithKind("GPUCard"))
		cardNames = append(cardNames, names.FormatCard(card.Name))
	}
	return o.PrintFlags.PrintStructured(o.out, printers.NewList(cards), cardNames)
}
