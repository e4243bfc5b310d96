// Package explain implements `kubectl berth explain`, which shows why a pod is pending, or what it was granted.
package explain

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/names"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/cli/internal/watch"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `Show why pods are pending. The first line has the cause that must be resolved first. Below it, the cards
are grouped by the reason for which they reject the pod. For the closest card of each group, the output
names the shortfall, and the changes that would make the pod fit. For a bound pod, show its grants, the
current caps of its burstable containers, and what an incomplete resize waits for.

KIND/NAME selects the pods of any workload. If it has none, show what Kueue or its controller reported.
With no name and no selector, show the pods that wait for a GPU. Replicas that wait for the same reason
are shown once.

For a single Job whose managedBy is berth.sh/worker, show where it runs, why each worker does not start
it, and the log of its last failed attempt.`

const example = `  kubectl berth explain llm-0 -n team-a
  kubectl berth explain deploy/llm
  kubectl berth explain -l app=llm
  kubectl berth explain -A -o custom-columns=POD:.pod,REASON:.reason`

// defaultMaxCards is the number of cards in structured output without --all.
const defaultMaxCards = 10

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags
	Scope      flags.NamespaceScope
	Watch      watch.Options
	Query      view.PodQuery
	ShowAll    bool

	reader *view.Reader
	clock  clock.PassiveClock
}

// NewCommand returns the explain command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:               "explain [POD | KIND/NAME]...",
		Short:             "Show why a pod or a workload is pending",
		Long:              long,
		Example:           example,
		ValidArgsFunction: completion.ForPods(f),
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
	o.Watch.AddFlags(cmd)
	o.Scope.AddFlags(cmd)
	flags.AddSelectorFlag(cmd, &o.Query.Selector, "Label selector for pods, such as app=llm.")
	cmd.Flags().BoolVar(&o.ShowAll, "all", false, "Show every card instead of groups, and every bound pod. -o wide implies this.")
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(f factory.Factory, args []string) error {
	if err := o.Scope.Complete(f); err != nil {
		return err
	}
	o.Query.Namespace = o.Scope.Name
	o.Query.Names = args
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.reader = view.NewReader(clients)
	o.clock = f.Clock()
	o.PrintFlags.Terminal = f.Terminal()
	o.Watch.Complete(f.Clock(), o.PrintFlags.DocumentSeparator())
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	if o.Scope.AllNamespaces && len(o.Query.Names) > 0 {
		return errors.New("a name cannot be combined with --all-namespaces; specify its namespace with -n")
	}
	return o.PrintFlags.Validate()
}

// Run prints the explanations of the selected pods.
func (o *Options) Run(ctx context.Context) error {
	return o.Watch.Run(ctx, o.IOStreams, o.printExplanation)
}

func (o *Options) printExplanation(ctx context.Context, streams genericiooptions.IOStreams) error {
	format := formatter{showAll: o.ShowAll || o.PrintFlags.IsWide()}
	maxCards := defaultMaxCards
	if format.showAll {
		maxCards = math.MaxInt
	}
	if podName, isOnePod := o.findOnlyPodName(); isOnePod {
		explanation, err := o.reader.ExplainPod(ctx, o.Query.Namespace, podName, maxCards)
		if err != nil {
			return err
		}
		if o.PrintFlags.IsStructured() {
			return o.PrintFlags.PrintStructured(streams.Out, format.newPodExplanation(explanation), []string{names.FormatPod(podName)})
		}
		return o.PrintFlags.PrintText(streams.Out, format.formatPod(explanation))
	}

	workerJob, err := o.findOnlyWorkerJob(ctx)
	if err != nil {
		return err
	}
	if workerJob != nil {
		return o.printWorkerJob(streams.Out, workerJob)
	}

	explanations, err := o.reader.ExplainPods(ctx, o.Query, maxCards)
	switch {
	case err != nil:
		return err
	case o.PrintFlags.IsStructured():
		return o.PrintFlags.PrintStructured(streams.Out, format.newPodExplanationList(explanations), listPodNames(explanations))
	case len(explanations.Pods) > 0 || len(explanations.Workloads) > 0:
		return o.PrintFlags.PrintText(streams.Out, format.formatExplanations(explanations))
	case o.Query.HasSelector():
		return printers.PrintEmptyResult(streams.ErrOut, "pods match the selector", o.Scope.Name)
	default:
		return o.printNoWaitingPods(ctx, streams.ErrOut)
	}
}

// findOnlyPodName returns the pod's name if the query is the name of one pod. That needs only the permission to get it.
func (o *Options) findOnlyPodName() (name string, isOnePod bool) {
	if len(o.Query.Names) != 1 || o.Query.HasSelector() {
		return "", false
	}
	name, err := names.ParsePod(o.Query.Names[0])
	return name, err == nil
}

func listPodNames(explanations view.Explanations) []string {
	var podNames []string
	for _, explanation := range explanations.Pods {
		podNames = append(podNames, names.FormatPod(explanation.Name))
	}
	return podNames
}
