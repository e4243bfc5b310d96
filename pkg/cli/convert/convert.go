// Package convert implements `kubectl berth convert`, which rewrites other systems' GPU requests in manifests.
package convert

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/kubectl/pkg/util/term"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/manifestfiles"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/policy"
	"github.com/berth-sh/berth/pkg/core/size"
	rewrite "github.com/berth-sh/berth/pkg/offline/convert"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
)

const long = `Rewrite manifests, kustomize patches and Helm values that were written for NVIDIA's or Intel's device
plugin, GPU Aware Scheduling, HAMi or KAI. Only the lines that must change are changed. Each GPU request
that remains is reported on standard error, with its file, its line and what to do about it. If there is
an error, nothing is written. Convert a patch in the same command as the manifest that it applies to.

A slot on a shared card has no size. Its budget is the value of --vram, or else the recommendation of
its WorkingSet in the cluster, or else the answer to a prompt.`

const example = `  kubectl berth convert -f jellyfin.yaml --vram 1536Mi
  kubectl berth convert -R -f apps/ --in-place --vram llm=7Gi --vram photos/ml=2Gi
  kubectl berth convert -R -f . --local --fail-on-unconverted >/dev/null
  helm template my-app ./chart | kubectl berth convert -f - --card-vram 24Gi`

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	Files             manifestfiles.Flags
	InPlace           bool
	Local             bool
	Budgets           BudgetFlag
	SlotMinimum       size.Bytes
	CardVRAM          size.Bytes
	CardReserved      size.Bytes
	FailOnUnconverted bool
	Shared            bool
	// IsSharedSet is true if --shared was specified, with either value.
	IsSharedSet bool

	factory factory.Factory
}

// NewCommand returns the convert command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams, CardReserved: policy.DefaultReservedVRAM}
	cmd := &cobra.Command{
		Use:     "convert -f FILENAME",
		Short:   "Rewrite manifests that were written for a device plugin, HAMi or KAI",
		Long:    long,
		Example: example,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Complete(f, cmd, args)
			if err := o.Validate(); err != nil {
				return err
			}
			return o.Run(cmd.Context())
		},
	}
	o.Files.AddFlags(cmd)
	cmd.Flags().BoolVarP(&o.InPlace, "in-place", "i", false, "Overwrite the files instead of printing the result.")
	cmd.Flags().Var(&o.Budgets, "vram",
		"The budget of shared slots: SIZE for all, WORKLOAD=SIZE or WORKLOAD/CONTAINER=SIZE. The flag can be repeated.")
	cmd.Flags().Var(sizeFlag{value: &o.SlotMinimum}, "vram-min", "A minimum for shared slots, which makes their containers burstable.")
	cmd.Flags().Var(sizeFlag{value: &o.CardVRAM}, "card-vram",
		"The memory of the cards that fractions and percentages refer to, as kubectl berth cards shows it.")
	cmd.Flags().Var(sizeFlag{value: &o.CardReserved}, "card-reserved",
		"The part of --card-vram that the GPUPolicy reserves. Fractions refer to the rest.")
	cmd.Flags().BoolVar(&o.FailOnUnconverted, "fail-on-unconverted", false,
		"Exit with status 1 if a GPU request or setting of another system remains.")
	cmd.Flags().BoolVar(&o.Shared, "shared", false,
		"Treat nvidia.com/gpu as a slot on a shared card. This is the default if a node's labels indicate sharing.")
	cmd.Flags().BoolVar(&o.Local, "local", false, "Do not contact the cluster.")
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(f factory.Factory, cmd *cobra.Command, args []string) {
	// The shell expands -f *.yaml to one flag value, followed by arguments.
	o.Files.Filenames = append(o.Files.Filenames, args...)
	o.IsSharedSet = cmd.Flags().Changed("shared")
	o.factory = f
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	if o.InPlace && o.Files.ReadsStdin() {
		return errors.New("standard input cannot be converted in place")
	}
	if o.CardVRAM > 0 && o.CardVRAM <= o.CardReserved {
		return fmt.Errorf("--card-vram %s must be more than --card-reserved %s", o.CardVRAM, o.CardReserved)
	}
	return nil
}

// Run converts all files, and writes the results only if every conversion succeeded.
func (o *Options) Run(ctx context.Context) error {
	tree, err := o.Files.Load(o.In)
	if err != nil {
		return err
	}
	if len(tree.Files) == 0 {
		return errors.New("there is nothing to convert: specify -f with a file, or a directory of .yaml, .yml or .json files")
	}
	results, err := rewrite.RewriteTree(tree, o.newLookup(ctx))
	unconvertedCount := o.printDiagnostics(results)
	if err != nil {
		return err
	}
	if err := o.Budgets.checkAllUsed(); err != nil {
		return err
	}
	if err := o.writeResults(results); err != nil {
		return err
	}
	if o.FailOnUnconverted && unconvertedCount > 0 {
		return fmt.Errorf("%s could not be converted", display.FormatCount(unconvertedCount, "GPU setting"))
	}
	return nil
}

func (o *Options) newLookup(ctx context.Context) *lookup {
	result := &lookup{options: o}
	if !o.Local && o.factory.HasCluster() {
		result.cluster = newClusterLookup(ctx, o.factory, o.ErrOut)
	}
	stdin := term.TTY{In: o.In}
	if !o.Files.ReadsStdin() && stdin.IsTerminalIn() {
		result.prompter = newPrompter(o.In, o.ErrOut)
	}
	return result
}

// printDiagnostics returns the number of requests that remain.
func (o *Options) printDiagnostics(results []rewrite.Result) int {
	unconvertedCount := 0
	for _, result := range results {
		for _, diagnostic := range slices.Concat(result.Notes, result.Unconverted) {
			printers.PrintWarningf(o.ErrOut, "%s", &diagnostic)
		}
		unconvertedCount += len(result.Unconverted)
	}
	return unconvertedCount
}

// writeResults overwrites the files that have changed, or prints all files but those that kubectl could not apply.
func (o *Options) writeResults(results []rewrite.Result) error {
	var edits []manifestfiles.Edit
	var skipped []*manifesttree.File
	for _, result := range results {
		file := result.File
		switch {
		case !result.Changed && !file.IsExplicit && !file.HasManifest():
			skipped = append(skipped, file)
		case result.Changed || !o.InPlace:
			edits = append(edits, manifestfiles.Edit{File: file, Text: result.Text})
		}
	}
	if err := manifestfiles.PrintSkipped(o.ErrOut, skipped); err != nil {
		return err
	}
	if o.InPlace {
		return manifestfiles.Overwrite(edits)
	}
	return manifestfiles.Print(o.Out, edits)
}
