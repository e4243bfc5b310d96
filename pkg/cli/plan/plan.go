// Package plan implements `kubectl berth plan`, which simulates the scheduling of manifests or of a mix of pods.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/manifestfiles"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/offline/manifest"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `Simulate the scheduling of manifests with the scheduler's own code, on the current cluster or on a fleet
file. The output shows where each pod would be placed, which pods are unschedulable and why, and which
VRAM is stranded. The command changes nothing, and does not simulate preemption. The GPUPolicies,
PriorityClasses, RuntimeClasses, LimitRanges and ResourceQuotas among the manifests are applied to the
simulation. Whatever it cannot take into account is listed in a note or a warning.

With --pool, or with a GPUNodePool among the manifests, also report how many more nodes of the pool the
unschedulable pods need. They include those that are pending in the cluster.

With --mix, --catalog or --load, simulate the arrival and termination of pods instead, and report the
pods that are rejected and the capacity that is stranded. Each --catalog is compared on the MIG cards.

With --export-fleet, print the cluster's nodes and cards as a fleet file.`

const example = `  kubectl berth plan -f workloads/
  kubectl berth plan --fleet fleet.yaml -f llm.yaml -f batch.yaml
  kubectl berth plan --pool h100 -f batch.yaml
  kubectl berth plan --export-fleet > fleet.yaml
  kubectl berth plan --fleet fleet.yaml --mix 8Gi=5,18Gi=3,38Gi=2 \
    --catalog 3g.40gb --catalog 4g.40gb,2g.20gb,1g.10gb`

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags
	Files      manifestfiles.Flags
	// KustomizeDir is the value of --kustomize.
	KustomizeDir string
	FleetPath    string
	ExportFleet  bool
	// PoolNames is the value of --pool.
	PoolNames  []string
	Comparison ComparisonOptions
	// Selector applies to the labels of the workloads' pods.
	Selector            labels.Selector
	FailOnUnschedulable bool
	// Namespace is used for manifests that have none.
	Namespace string

	// reader is nil if FleetPath is set.
	reader *view.Reader
}

// NewCommand returns the plan command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:     "plan [--fleet FILE] (-f FILENAME | --pool NAME | --mix MIX | --export-fleet)",
		Short:   "Simulate the scheduling of manifests or of a mix of pods, and count the nodes that they need",
		Long:    long,
		Example: example,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.Complete(f, cmd, args); err != nil {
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
	flags.AddSelectorFlag(cmd, &o.Selector, "Label selector for the pods of the manifests' workloads, such as app=llm.")
	cmd.Flags().BoolVar(&o.FailOnUnschedulable, "fail-on-unschedulable", false, "Exit with status 1 if a pod would be unschedulable.")
	o.Comparison.addFlags(cmd)
	o.Files.AddFlags(cmd)
	cmd.Flags().StringVarP(&o.KustomizeDir, "kustomize", "k", "", "A kustomization directory.")
	cmd.Flags().StringVar(&o.FleetPath, "fleet", "", "A fleet file. Its empty nodes are used instead of the cluster.")
	cmd.Flags().StringSliceVar(&o.PoolNames, "pool", nil,
		"GPUNodePools, of the cluster or the manifests, of which to count the nodes that the unschedulable pods need.")
	cmd.Flags().BoolVar(&o.ExportFleet, "export-fleet", false, "Print the cluster's nodes and cards as a fleet file.")
	for _, name := range []string{"fleet", "filename", "kustomize", "pool", "mix", "catalog", "load", "output"} {
		cmd.MarkFlagsMutuallyExclusive("export-fleet", name)
	}
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(f factory.Factory, cmd *cobra.Command, args []string) error {
	// The shell expands -f *.yaml to one flag value, followed by arguments.
	o.Files.Filenames = append(o.Files.Filenames, args...)
	o.Comparison.complete(cmd)
	o.PrintFlags.Terminal = f.Terminal()

	namespace, _, err := f.Namespace()
	if clientcmd.IsEmptyConfig(err) {
		namespace = metav1.NamespaceDefault
	} else if err != nil {
		return fmt.Errorf("reading the current namespace: %w", err)
	}
	o.Namespace = namespace

	if o.FleetPath != "" {
		return nil
	}
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.reader = view.NewReader(clients)
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	if err := o.Comparison.validate(); err != nil {
		return err
	}
	if o.Comparison.Enabled && len(o.PoolNames) > 0 {
		return errors.New("--pool cannot be combined with --mix, --catalog or --load")
	}
	return o.PrintFlags.Validate()
}

// Run prints the plan for the manifests, the result of simulating a mix, or the fleet file.
func (o *Options) Run(ctx context.Context) error {
	if o.ExportFleet {
		return o.printFleet(ctx)
	}
	manifests, err := o.readManifests()
	if err != nil {
		return err
	}
	if !o.Selector.Empty() {
		manifests.Workloads = slices.DeleteFunc(manifests.Workloads, func(workload simulate.Workload) bool {
			return !o.Selector.Matches(labels.Set(workload.Pod.Labels))
		})
		if len(manifests.Workloads) == 0 {
			return fmt.Errorf("no workload in the manifests has pods that match --selector %q", o.Selector)
		}
	}
	countsNodes := len(o.PoolNames) > 0 || len(manifests.NodePools) > 0
	if len(manifests.Workloads) == 0 && !o.Comparison.Enabled && !countsNodes {
		return errors.New("there is nothing to plan: specify --mix, --pool, or -f with manifests of workloads")
	}
	objects, admissionObjects, err := o.readObjects(ctx)
	if err != nil {
		return err
	}
	manifests.Admit(&objects, admissionObjects)

	if o.Comparison.Enabled {
		return o.printComparison(objects, manifests.Workloads)
	}
	simulation := simulate.NewSimulation(objects, manifests.Workloads)
	report := PlanReport{TypeMeta: view.NewReportMeta("PlanReport"), Plan: simulation.Plan}
	if countsNodes {
		if report.NodeNeeds, err = o.computeNodeNeeds(ctx, simulation, manifests); err != nil {
			return err
		}
	}
	if err := o.printPlan(report); err != nil {
		return err
	}
	isUnschedulable := func(workload simulate.WorkloadResult) bool { return workload.UnschedulableCount > 0 }
	if o.FailOnUnschedulable && slices.ContainsFunc(report.Workloads, isUnschedulable) {
		return errors.New("some pods would be unschedulable")
	}
	return nil
}

func (o *Options) printPlan(report PlanReport) error {
	plan := report.Plan
	if err := printers.SortItems(&o.PrintFlags, plan.Workloads); err != nil {
		return err
	}
	if !o.PrintFlags.IsStructured() {
		return newPlanPrinter(plan, &o.PrintFlags).printPlan(o.Out, report.NodeNeeds)
	}
	var workloadNames []string
	for _, workload := range plan.Workloads {
		workloadNames = append(workloadNames, workload.Name)
	}
	return o.PrintFlags.PrintStructured(o.Out, report, workloadNames)
}

func (o *Options) printFleet(ctx context.Context) error {
	nodes, cards, err := o.reader.ReadHardware(ctx)
	if err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	warnings, err := fleet.Export(o.Out, nodes, cards)
	for _, warning := range warnings {
		printers.PrintWarningf(o.ErrOut, "%s", warning)
	}
	return err
}

func (o *Options) readManifests() (*manifest.Set, error) {
	inputs, err := o.Files.ReadInputs(o.In)
	if err != nil {
		return nil, err
	}
	if o.KustomizeDir != "" {
		built, err := buildKustomization(o.KustomizeDir)
		if err != nil {
			return nil, fmt.Errorf("building %s: %w", o.KustomizeDir, err)
		}
		inputs = append(inputs, manifesttree.Input{Path: o.KustomizeDir, Content: built, IsExplicit: true})
	}
	tree, err := manifesttree.Load(inputs)
	if err != nil {
		return nil, err
	}
	manifests, err := manifest.NewSet(tree, kube.NewScheme(), o.Namespace)
	if err != nil {
		return nil, err
	}
	for _, warning := range manifests.Warnings {
		printers.PrintWarningf(o.ErrOut, "%s", warning)
	}
	skipped := slices.DeleteFunc(tree.Files, (*manifesttree.File).HasManifest)
	return manifests, manifestfiles.PrintSkipped(o.ErrOut, skipped)
}

// buildKustomization returns the output of kustomize build, with the settings that kubectl uses.
func buildKustomization(directory string) ([]byte, error) {
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), directory)
	if err != nil {
		return nil, err
	}
	return objects.AsYaml()
}

// readObjects returns the objects of the cluster, or else those of the fleet file with the chart's default policy.
func (o *Options) readObjects(ctx context.Context) (simulate.Objects, manifest.AdmissionObjects, error) {
	if o.FleetPath != "" {
		nodes, err := fleet.ReadFile(o.FleetPath)
		if err != nil {
			return simulate.Objects{}, manifest.AdmissionObjects{}, fmt.Errorf("reading --fleet: %w", err)
		}
		return simulate.NewObjectsFromFleet(nodes), manifest.AdmissionObjects{RewritePolicy: rewrite.NewDefaultPolicy()}, nil
	}
	var admissionObjects manifest.AdmissionObjects
	var group errgroup.Group
	group.Go(func() (err error) {
		admissionObjects, err = o.reader.ReadAdmissionObjects(ctx)
		return err
	})
	objects, err := o.reader.ReadSchedulingObjects(ctx)
	if err := cmp.Or(err, group.Wait()); err != nil {
		return simulate.Objects{}, manifest.AdmissionObjects{}, fmt.Errorf("reading the cluster (to plan without one, specify --fleet): %w", err)
	}
	return objects, admissionObjects, nil
}
