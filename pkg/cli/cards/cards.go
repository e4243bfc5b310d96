// Package cards implements `kubectl berth cards`, which shows each node's cards and what is allocated on them.
package cards

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/cli/internal/usagetable"
	"github.com/berth-sh/berth/pkg/cli/internal/watch"
	"github.com/berth-sh/berth/pkg/cli/internal/workertable"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `Show a summary by model, and then each node's cards and their tenants. For more than 16 cards, show one
row for each node instead, unless nodes or cards are named. With --sort-by or --no-headers, show one row
for each card. With -n, show only the cards that have a tenant of that namespace, and only those tenants.
A user who can read only one namespace sees the grants of the pods in that namespace.

With --by, show only a summary: by model, by GPUNodePool, by the namespace of the tenants, or by a
label of the cards or their nodes.

EMPTY counts the available cards that have no tenant. MAX-FREE is the most free VRAM on one card.
GRANTED counts bound pods, and NOTES has the VRAM that is reserved for pending pods. FREE is what a new
pod could be granted: 0 on a cordoned node, and at most the node's free RAM in unified memory.
For a burstable tenant, GRANTED is its minimum, and NOTES has its limit, its current cap and what it
borrows. Borrowed VRAM is not part of FREE, but a pod of higher priority than the borrower can get it.

For a shared card, ALLOCATION is a bar of its budgets plus any usage above them. For a card in MIG
mode, it has one character for each memory slice: a tenant's letter, "." if the slice is free, "x" if
it is stranded, or "#" if it is occupied by an instance that Berth did not create.

Workers follow in their own table, and are not part of the summary. DESKTOP is the VRAM that the
workstation's own programs use. With --no-headers, their cards have the same columns as a node's,
and NOTES begins with "worker".`

const example = `  kubectl berth cards
  kubectl berth cards dgx-0
  kubectl berth cards -l berth.sh/vendor=intel
  kubectl berth cards --sort-by=free
  kubectl berth cards --by label=karpenter.sh/nodepool`

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags
	Scope      flags.NamespaceScope
	Watch      watch.Options
	Query      view.CardQuery
	ShowAll    bool
	By         string

	// grouping is the parsed value of By.
	grouping view.UsageGrouping
	reader   *view.Reader
	clock    clock.PassiveClock
}

// NewCommand returns the cards command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:               "cards [NODE | CARD | WORKER]...",
		Aliases:           []string{"card"},
		Short:             "Show how full the cards are, by model, node and tenant",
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
	o.PrintFlags.AddTableFlags(cmd, listSortKeys())
	cmd.Flags().BoolVar(&o.ShowAll, "all", false, "List every card and its tenants, even in a large fleet. -o wide implies this.")
	cmd.Flags().StringVar(&o.By, "by", "", "Show only a summary by model, pool, namespace or label=KEY.")
	dimensions := []string{string(view.ByModel), string(view.ByPool), string(view.ByNamespace), string(view.ByLabel) + "="}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(dimensions, cobra.ShellCompDirectiveNoFileComp)))
	cmd.MarkFlagsMutuallyExclusive("by", "sort-by")
	cmd.MarkFlagsMutuallyExclusive("by", "all")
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
	if o.By != "" {
		var err error
		if o.grouping, err = view.ParseCardGrouping(o.By); err != nil {
			return fmt.Errorf("parsing --by: %w", err)
		}
	}
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.reader = view.NewReader(clients)
	o.PrintFlags.Terminal = f.Terminal()
	o.clock = f.Clock()
	o.Query.Names = args
	o.Watch.Complete(f.Clock(), o.PrintFlags.DocumentSeparator())
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	return o.PrintFlags.Validate()
}

// Run prints the selected cards.
func (o *Options) Run(ctx context.Context) error {
	return o.Watch.Run(ctx, o.IOStreams, o.printCards)
}

// printCards prints the selected cards. A user who cannot read cluster-wide objects gets the grants of the current
// namespace instead, unless the flags need cluster-wide data.
func (o *Options) printCards(ctx context.Context, streams genericiooptions.IOStreams) error {
	namespace := metav1.NamespaceAll
	if o.Scope.IsExplicit {
		namespace = o.Scope.Name
	}
	var nodes []view.Node
	workers, err := o.reader.ReadWithWorkers(ctx, o.Query, namespace, func(query view.CardQuery) (err error) {
		nodes, err = o.reader.ReadCards(ctx, query)
		return err
	})
	if apierrors.IsForbidden(err) && !o.Scope.AllNamespaces && !o.Query.HasSelector() && o.By == "" {
		printer := usagetable.Printer{PrintFlags: o.PrintFlags, Scope: o.Scope, Clock: o.clock}
		printers.PrintWarningf(streams.ErrOut,
			"showing only the containers in namespace %s; to see the cards you need the ClusterRole berth-viewer", o.Scope.Name)
		return printer.PrintNamespaceUsage(ctx, streams, o.reader, o.Query.Names)
	}
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("to see the cards you need the ClusterRole berth-viewer: %w", err)
	}
	if err != nil {
		return err
	}

	if o.Scope.IsExplicit {
		nodes = selectCardsOfNamespace(nodes, namespace)
	}
	groups, err := o.readGroups(ctx, nodes, namespace)
	if err != nil {
		return err
	}
	if o.By != "" && len(nodes) > 0 && !o.PrintFlags.IsStructured() {
		return o.printGroups(streams.Out, nodes, groups)
	}
	items := listCardItems(nodes)
	// Without headers, a script cannot distinguish two tables, so workers get the columns of nodes.
	isSingleTable := !o.PrintFlags.HasHeaders() && !o.PrintFlags.IsStructured()
	if isSingleTable {
		items = append(items, listWorkerCardItems(workers)...)
	}
	if err := printers.SortItems(&o.PrintFlags, items); err != nil {
		return err
	}
	switch {
	case o.PrintFlags.IsStructured():
		list := newCardList(view.SummarizeCards(nodes), items)
		list.Groups = groups
		list.Workers = workers
		return o.PrintFlags.PrintStructured(streams.Out, list, list.listNames())
	case isSingleTable && len(items) > 0:
		return o.PrintFlags.PrintTable(streams.Out, newFlatTable(items, selectSymbols(o.PrintFlags.Terminal)))
	case !isSingleTable && len(nodes) > 0:
		if err := o.printTables(streams.Out, nodes, items, namespace); err != nil || len(workers) == 0 {
			return err
		}
		return workertable.PrintAfterTable(streams.Out, &o.PrintFlags, workertable.NewCardTable(workers))
	case !isSingleTable && len(workers) > 0:
		return o.PrintFlags.PrintTable(streams.Out, workertable.NewCardTable(workers))
	case o.Scope.IsExplicit:
		return printers.PrintEmptyResult(streams.ErrOut, "GPUCards have a tenant", namespace)
	default:
		return printers.PrintLinef(streams.ErrOut, "No GPUCards found.")
	}
}

// printTables prints the summary by model, and below it the most detailed table that the flags and the fleet's size allow.
func (o *Options) printTables(out io.Writer, nodes []view.Node, items []cardItem, namespace string) error {
	symbols := selectSymbols(o.PrintFlags.Terminal)
	if err := o.PrintFlags.PrintTable(out, newModelTable(view.SummarizeCards(nodes))); err != nil {
		return err
	}
	if err := printers.PrintLinef(out, ""); err != nil {
		return err
	}
	switch {
	case o.PrintFlags.IsSorted():
		return o.PrintFlags.PrintTable(out, newFlatTable(items, symbols))
	case len(items) <= maxTreeCards || len(o.Query.Names) > 0 || o.ShowAll || o.PrintFlags.IsWide():
		return o.PrintFlags.PrintTable(out, newTreeTable(nodes, namespace, symbols))
	default:
		if err := o.PrintFlags.PrintTable(out, newNodeTable(nodes, symbols)); err != nil {
			return err
		}
		return o.PrintFlags.PrintFooter(out, newCollapsedFooter(len(nodes)))
	}
}

// selectCardsOfNamespace returns the nodes with only their cards that have an allocation in namespace.
func selectCardsOfNamespace(nodes []view.Node, namespace string) []view.Node {
	isInNamespace := func(allocation view.Allocation) bool { return allocation.Namespace == namespace }
	var selectedNodes []view.Node
	for _, node := range nodes {
		node.Cards = slices.DeleteFunc(node.Cards, func(card view.Card) bool { return !slices.ContainsFunc(card.Allocations, isInNamespace) })
		if len(node.Cards) > 0 {
			selectedNodes = append(selectedNodes, node)
		}
	}
	return selectedNodes
}
