// Package usage implements `kubectl berth usage`, which shows who uses and who wastes the cards, now or over a period.
package usage

import (
	"context"
	"fmt"
	"maps"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/cli/internal/watch"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `Show what each namespace, workload, model or label value is granted and uses, with the most waste first.

GRANTED is the guaranteed VRAM, and CARDS is the same in fractions of cards. IDLE is granted to
containers that have had no load for five minutes, and IDLE-FOR is the longest such time. WASTED is
IDLE plus what the other containers are granted and do not use. RECLAIMABLE is what the pods are
granted above their recommendations. "?" means that a value is unknown.

With --since or --month, show GiB-hours and card-hours by model for chargeback instead. The period
consists of whole UTC days, and includes pods and namespaces that have been deleted.

The report covers all namespaces, unless --namespace is set or you may read only your own.`

const example = `  kubectl berth usage
  kubectl berth usage --by workload -n research
  kubectl berth usage --by label=team --since 7d
  kubectl berth usage --month 2027-01 -o csv > january.csv`

// Options are the flags and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags
	Scope      flags.NamespaceScope
	Selector   labels.Selector
	By         string
	Period     PeriodFlags
	Watch      watch.Options

	// sortKeys is shared with PrintFlags.
	sortKeys printers.SortKeys
	reader   *view.Reader
	clock    clock.PassiveClock
}

// NewCommand returns the usage command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams, sortKeys: listSortKeys()}
	cmd := &cobra.Command{
		Use:               "usage",
		Short:             "Show who uses and who wastes the cards, now or over a period",
		Long:              long,
		Example:           example,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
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
	o.PrintFlags.ExtraFormats = []string{formatCSV}
	o.PrintFlags.AddFlags(cmd)
	o.PrintFlags.AddTableFlags(cmd, o.sortKeys)
	o.Scope.AddFlags(cmd)
	o.Period.AddFlags(cmd)
	o.Watch.AddFlags(cmd)
	flags.AddSelectorFlag(cmd, &o.Selector, "Label selector for the labels of pods and of their namespaces, such as team=vision.")
	cmd.Flags().StringVar(&o.By, "by", "", "Group by namespace, workload, model or label=KEY. The default is namespace, or workload for one namespace.")
	dimensions := []string{string(view.ByNamespace), string(view.ByWorkload), string(view.ByModel), string(view.ByLabel) + "="}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(dimensions, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// listSortKeys returns the names that --sort-by accepts.
func listSortKeys() printers.SortKeys {
	return printers.SortKeys{
		"namespace":   ".namespace",
		"workload":    ".workload",
		"model":       ".model",
		"granted":     ".grantedBytes",
		"cards":       ".grantedCards",
		"used":        ".usedBytes",
		"idle":        ".idleBytes",
		"wasted":      ".wastedBytes",
		"idle-for":    ".idleSeconds",
		"reclaimable": ".reclaimableBytes",
	}
}

// listChargebackSortKeys returns the names whose fields differ in a chargeback report.
func listChargebackSortKeys() printers.SortKeys {
	return printers.SortKeys{"granted": ".gibHours", "cards": ".cardHours", "used": ".usedGiBHours", "idle": ".idleGiBHours", "wasted": ".wastedGiBHours"}
}

// Complete fills in the options that come from the environment.
func (o *Options) Complete(f factory.Factory) error {
	if err := o.Scope.Complete(f); err != nil {
		return err
	}
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.reader = view.NewReader(clients)
	o.clock = f.Clock()
	if o.Period.IsSet() {
		maps.Copy(o.sortKeys, listChargebackSortKeys())
	}
	o.PrintFlags.Terminal = f.Terminal()
	o.Watch.Complete(f.Clock(), o.PrintFlags.DocumentSeparator())
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	if _, err := o.parseGrouping(metav1.NamespaceAll); err != nil {
		return err
	}
	return o.PrintFlags.Validate()
}

// Run prints the report.
func (o *Options) Run(ctx context.Context) error {
	return o.Watch.Run(ctx, o.IOStreams, func(ctx context.Context, streams genericiooptions.IOStreams) error {
		refresh := *o
		refresh.IOStreams = streams
		return refresh.printUsage(ctx)
	})
}

// printUsage prints the report once. Without --namespace and --all-namespaces, a user who may not read the cluster's
// usage gets that of the current namespace.
func (o *Options) printUsage(ctx context.Context) error {
	printReport := o.printCurrentUsage
	if o.Period.IsSet() {
		printReport = o.printChargeback
	}
	if o.Scope.IsExplicit && !o.Scope.AllNamespaces {
		return printReport(ctx, o.Scope.Name)
	}
	err := printReport(ctx, metav1.NamespaceAll)
	if !apierrors.IsForbidden(err) {
		return err
	}
	if o.Scope.AllNamespaces {
		return fmt.Errorf("to see all namespaces you need the ClusterRole berth-viewer: %w", err)
	}
	printers.PrintWarningf(o.ErrOut, "showing only namespace %s; to see all namespaces you need the ClusterRole berth-viewer", o.Scope.Name)
	return printReport(ctx, o.Scope.Name)
}

// parseGrouping returns the value of --by, or its default for a report on namespace.
func (o *Options) parseGrouping(namespace string) (view.UsageGrouping, error) {
	switch {
	case o.By != "":
		grouping, err := view.ParseUsageGrouping(o.By)
		if err != nil {
			return view.UsageGrouping{}, fmt.Errorf("parsing --by: %w", err)
		}
		return grouping, nil
	case namespace == metav1.NamespaceAll:
		return view.UsageGrouping{By: view.ByNamespace}, nil
	default:
		return view.UsageGrouping{By: view.ByWorkload}, nil
	}
}
