// Package recommend implements `kubectl berth recommend`, which shows the recommended budget of each workload.
package recommend

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/manifestfiles"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/cli/internal/watch"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `Show the recommended budget of each workload, from its WorkingSets, and print a patch for each
workload whose limit differs from the recommendation by more than 5%.

LIMIT and RECOMMENDED show a minimum before the limit, as in 1Gi-11Gi, for a burstable container. A
container that is usually idle is recommended a minimum too. RECLAIM is the VRAM that the running
replicas are guaranteed above the recommendation. The table rounds sizes; the patches have exact ones.

Where power is measured, WATTS is the declared berth.sh/watts, and RECOMMENDED-WATTS is the highest
power usage of a replica above the card's idle power, plus 10%.

With -f, list the changes to the manifests, patches and Helm values in those files instead. With
--in-place, also write them. The command never changes the cluster.`

const example = `  kubectl berth recommend
  kubectl berth recommend deployment/llm
  kubectl berth recommend -A --sort-by=reclaim
  kubectl berth recommend -A -R -f apps/ --in-place`

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags
	Scope      flags.NamespaceScope
	Watch      watch.Options
	Query      view.RecommendationQuery
	Files      manifestfiles.Flags
	InPlace    bool

	reader *view.Reader
}

// NewCommand returns the recommend command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:     "recommend [[KIND/]NAME]...",
		Short:   "Show the recommended budget of each workload, and how to apply it",
		Long:    long,
		Example: example,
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
	o.Scope.AddFlags(cmd)
	o.Watch.AddFlags(cmd)
	o.Files.AddFlags(cmd)
	cmd.Flags().BoolVarP(&o.InPlace, "in-place", "i", false, "Write the recommended limits to the files of -f.")
	cmd.MarkFlagsMutuallyExclusive("filename", "watch")
	cmd.MarkFlagsMutuallyExclusive("filename", "output")
	flags.AddSelectorFlag(cmd, &o.Query.PodSelector, "Label selector for the workloads' current pods, such as app=llm.")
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
	o.Query.Namespace = o.Scope.Name
	o.Query.Names = args
	o.Watch.Complete(f.Clock(), o.PrintFlags.DocumentSeparator())
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	if o.InPlace && (len(o.Files.Filenames) == 0 || o.Files.ReadsStdin()) {
		return errors.New("--in-place needs -f with files or directories")
	}
	return o.PrintFlags.Validate()
}

// Run prints the recommendations for the selected workloads.
func (o *Options) Run(ctx context.Context) error {
	if len(o.Files.Filenames) > 0 {
		return o.editFiles(ctx)
	}
	return o.Watch.Run(ctx, o.IOStreams, o.printRecommendations)
}

func (o *Options) printRecommendations(ctx context.Context, streams genericiooptions.IOStreams) error {
	recommendations, err := o.reader.ReadRecommendations(ctx, o.Query)
	if err != nil {
		return err
	}
	list := newRecommendationList(recommendations)
	if err := printers.SortItems(&o.PrintFlags, list.Items); err != nil {
		return err
	}
	if o.PrintFlags.IsStructured() {
		return o.PrintFlags.PrintStructured(streams.Out, list, list.listNames())
	}
	recommendations = list.listRecommendations()
	if len(recommendations) == 0 {
		description := "WorkingSets"
		if o.Query.HasPodSelector() {
			description = "WorkingSets with matching pods"
		}
		return printers.PrintEmptyResult(streams.ErrOut, description, o.Scope.Name)
	}
	if err := o.PrintFlags.PrintTable(streams.Out, newTable(recommendations, o.Scope.AllNamespaces)); err != nil {
		return err
	}
	return o.PrintFlags.PrintFooter(streams.Out, newFooter(recommendations, o.Scope.AllNamespaces, &o.PrintFlags))
}
