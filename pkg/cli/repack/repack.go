// Package repack implements `kubectl berth repack`, which finds and applies the restarts that let a pending pod fit.
package repack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/names"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `For each pending pod, find the fewest restarts of preemptible, controller-owned pods that let it fit,
and a new card for each restarted pod. The plans respect PodDisruptionBudgets.

With --apply, create a GPURepack for each plan: the scheduler reserves capacity for all pods of the plan,
and then the controller evicts. This requires permission to create gpurepacks.berth.sh.`

const example = `  kubectl berth repack -A
  kubectl berth repack trainer --apply
  kubectl berth repack -l app=llm --apply --dry-run=server`

const (
	defaultMaxRestarts = 8
	// maxRestartsLimit is the largest value of --max-restarts.
	maxRestartsLimit = 64
)

// RepackReport is the plan for one pending pod. The output is an array of them, in the order of the scheduling queue.
type RepackReport struct { //nolint:revive // The name is the report's kind.
	metav1.TypeMeta     `json:",inline"`
	simulate.RepackPlan `json:",inline"`
}

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags
	Scope      flags.NamespaceScope
	Query      view.RepackQuery
	Apply      bool
	DryRun     flags.DryRun

	reader  *view.Reader
	applier applier
}

// NewCommand returns the repack command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:               "repack [POD]...",
		Short:             "Find the fewest restarts that let a pending pod fit",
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
	o.Scope.AddFlags(cmd)
	o.DryRun.AddFlag(cmd)
	flags.AddSelectorFlag(cmd, &o.Query.Selector, "Label selector for the pending pods, such as app=llm.")
	cmd.Flags().BoolVar(&o.Apply, "apply", false, "Apply the plans, and wait until they are complete.")
	cmd.Flags().IntVar(&o.Query.MaxRestarts, "max-restarts", defaultMaxRestarts,
		"The maximum number of pods to restart for one pending pod.")
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(f factory.Factory, args []string) error {
	for _, argument := range args {
		podName, err := names.ParsePod(argument)
		if err != nil {
			return err
		}
		o.Query.PodNames = append(o.Query.PodNames, podName)
	}
	if err := o.Scope.Complete(f); err != nil {
		return err
	}
	o.Query.Namespace = o.Scope.Name

	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.reader = view.NewReader(clients)
	o.PrintFlags.Terminal = f.Terminal()
	o.applier = applier{
		client:   clients.Berth.BerthV1alpha1().GPURepacks(),
		clock:    f.Clock(),
		progress: o.ErrOut,
		dryRun:   o.DryRun,
	}
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	if o.Query.MaxRestarts < 1 || o.Query.MaxRestarts > maxRestartsLimit {
		return fmt.Errorf("--max-restarts must be from 1 to %d", maxRestartsLimit)
	}
	return o.PrintFlags.Validate()
}

// Run prints a plan for each selected pod, and applies the plans if Apply is set.
func (o *Options) Run(ctx context.Context) error {
	plans, err := o.reader.PlanRepacks(ctx, o.Query)
	if err != nil {
		return err
	}
	if err := o.printPlans(plans); err != nil {
		return err
	}
	if !o.Apply || len(plans) == 0 {
		return nil
	}
	if !slices.ContainsFunc(plans, hasMoves) {
		return errors.New("there is no plan to apply")
	}
	// Each plan assumes that the earlier ones are complete, so they are applied one at a time.
	for _, plan := range plans {
		if !hasMoves(plan) {
			continue
		}
		if err := o.applier.applyPlan(ctx, plan); err != nil {
			return err
		}
	}
	return nil
}

func hasMoves(plan simulate.RepackPlan) bool {
	return len(plan.Moves) > 0
}

func (o *Options) printPlans(plans []simulate.RepackPlan) error {
	if o.PrintFlags.IsStructured() {
		reports := []RepackReport{}
		var podNames []string
		for _, plan := range plans {
			reports = append(reports, RepackReport{TypeMeta: view.NewReportMeta("RepackReport"), RepackPlan: plan})
			podNames = append(podNames, names.FormatPod(plan.Pod.Name))
		}
		return o.PrintFlags.PrintStructured(o.Out, reports, podNames)
	}
	if len(plans) == 0 {
		return printers.PrintEmptyResult(o.ErrOut, "pods are waiting for a card", o.Scope.Name)
	}
	var text printers.Text
	for _, plan := range plans {
		if !hasMoves(plan) {
			text.AddLinef("Pod %s: no repack. %s", plan.Pod, plan.Reason)
			continue
		}
		text.AddLinef("Pod %s would fit %s after these restarts:", plan.Pod, plan.To)
		for _, move := range plan.Moves {
			text.AddLinef("  pod %s, from %s to %s", move.Pod, move.From, move.To)
		}
		for _, note := range plan.Notes {
			text.AddLinef("  %s", note)
		}
	}
	if !o.Apply && slices.ContainsFunc(plans, hasMoves) {
		text.AddParagraph("Nothing has been changed. Add --apply to restart these pods.")
	}
	return o.PrintFlags.PrintText(o.Out, &text)
}
