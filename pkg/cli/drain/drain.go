// Package drain implements `kubectl berth drain`, which cordons a card and evicts its tenants.
package drain

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	kubectldrain "k8s.io/kubectl/pkg/drain"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/cardpatch"
	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `Cordon a card, evict its tenants and wait until they have terminated, as kubectl drain does for a node.
The evictions use your own permissions, include pods that are not preemptible, and respect PodDisruptionBudgets.
The name of a node selects all of its cards. All selected cards are cordoned before the first eviction.`

const example = `  kubectl berth drain arc-0-0000-03-00-0
  kubectl berth drain arc-0 --dry-run=client`

const (
	// inFlightBindDelay is the time for a bind that started before the cordon to be committed.
	inFlightBindDelay = time.Second
	// evictionRetryDelay is the time between attempts of an eviction that a PodDisruptionBudget denies.
	evictionRetryDelay = 5 * time.Second
)

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	Cards              cardpatch.Options
	Force              bool
	GracePeriodSeconds int
	Timeout            time.Duration

	clients *view.Clients
	clock   clock.Clock
}

// NewCommand returns the drain command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:               "drain " + cardpatch.Usage,
		Short:             "Cordon a card and evict its tenants",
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
	cmd.Flags().BoolVar(&o.Force, "force", false, "Also evict pods that no controller would replace.")
	o.Cards.AddFlags(cmd)
	cmd.Flags().IntVar(&o.GracePeriodSeconds, "grace-period", -1,
		"Seconds for each pod to terminate. If negative, the pod's own grace period is used.")
	cmd.Flags().DurationVar(&o.Timeout, "timeout", 0, "How long to wait for the evictions. 0 means no timeout.")
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(f factory.Factory, args []string) error {
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.clients = clients
	o.clock = f.Clock()
	o.Cards.Complete(clients, o.Out, args)
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	return o.Cards.Validate()
}

// Run drains the cards or, in a dry run, lists their tenants.
func (o *Options) Run(ctx context.Context) error {
	cards, err := o.Cards.ListCards(ctx)
	if err != nil {
		return err
	}
	for _, card := range cards {
		if err := o.Cards.SetUnschedulable(ctx, card, true); err != nil {
			return err
		}
	}
	if o.Cards.DryRun.IsSet() {
		err = o.simulateEvictions(ctx, cards)
	} else {
		o.clock.Sleep(inFlightBindDelay)
		err = o.evictTenants(ctx, cards)
	}
	if err != nil {
		return err
	}
	for _, card := range cards {
		if err := o.Cards.PrintOutcome(card, "drained"); err != nil {
			return err
		}
	}
	return o.Cards.PrintCards(cards)
}

// getProgressWriter returns where the evictions are reported, which is not in the middle of structured output.
func (o *Options) getProgressWriter() io.Writer {
	if o.Cards.PrintFlags.IsStructured() {
		return o.ErrOut
	}
	return o.Out
}

// simulateEvictions lists all tenants of the cards, and then returns the error with which a real drain would stop. With
// --dry-run=server, that includes an eviction that the API server denies.
func (o *Options) simulateEvictions(ctx context.Context, cards []*v1alpha1.GPUCard) error {
	tenants, err := view.NewReader(o.clients).ListTenants(ctx, cards)
	if err != nil {
		return err
	}
	var text printers.Text
	for index := range tenants {
		text.AddLinef("evicting pod %s/%s%s", tenants[index].Namespace, tenants[index].Name, o.Cards.DryRun.Suffix())
	}
	if err := text.Print(o.getProgressWriter()); err != nil {
		return err
	}
	if err := o.checkControllers(tenants); err != nil || o.Cards.DryRun.IsClient() {
		return err
	}
	helper := o.newDrainHelper(ctx)
	helper.DryRunStrategy = cmdutil.DryRunServer
	for _, pod := range tenants {
		if err := helper.EvictPod(pod, policyv1.SchemeGroupVersion); err != nil {
			return fmt.Errorf("evicting pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}

func (o *Options) newDrainHelper(ctx context.Context) *kubectldrain.Helper {
	return &kubectldrain.Helper{
		Ctx:                  ctx,
		Client:               o.clients.Kubernetes,
		Force:                o.Force,
		GracePeriodSeconds:   o.GracePeriodSeconds,
		Timeout:              o.Timeout,
		EvictErrorRetryDelay: evictionRetryDelay,
		Out:                  o.getProgressWriter(),
		ErrOut:               o.ErrOut,
	}
}

// evictTenants evicts pods until the cards have none, which includes any pod that was bound after an earlier list.
func (o *Options) evictTenants(ctx context.Context, cards []*v1alpha1.GPUCard) error {
	helper := o.newDrainHelper(ctx)
	for {
		tenants, err := view.NewReader(o.clients).ListTenants(ctx, cards)
		if err != nil {
			return err
		}
		if err := o.checkControllers(tenants); err != nil {
			return err
		}
		if len(tenants) == 0 {
			return nil
		}
		if err := helper.DeleteOrEvictPods(tenants); err != nil {
			return fmt.Errorf("evicting the tenants: %w", err)
		}
	}
}

// checkControllers returns an error if any of tenants has no controller, unless Force is set.
func (o *Options) checkControllers(tenants []corev1.Pod) error {
	var podsWithoutController []string
	for index := range tenants {
		pod := &tenants[index]
		if workload.GetController(pod) == nil && pod.DeletionTimestamp == nil {
			podsWithoutController = append(podsWithoutController, pod.Namespace+"/"+pod.Name)
		}
	}
	if len(podsWithoutController) > 0 && !o.Force {
		return fmt.Errorf("no controller would replace %s, so no pod was evicted; use --force to continue",
			strings.Join(podsWithoutController, ", "))
	}
	return nil
}
