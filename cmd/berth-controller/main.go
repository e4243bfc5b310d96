// Command berth-controller maintains the status of Berth's objects, records usage, requests nodes and evicts pods.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/cli"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller"
	"github.com/berth-sh/berth/pkg/controller/usage"
	"github.com/berth-sh/berth/pkg/recommender"
)

const longDescription = `berth-controller records the tenants, free capacity and readiness of each GPUCard, recommends
budgets from measured usage, and keeps the chargeback history. It requests and empties the nodes of
GPUNodePools, and requeues the Jobs of unavailable GPUWorkers.

It evicts pods that have outgrown a right-sized grant, run on a quarantined card, block a driver
upgrade, are moved by a GPURepack, or throttle the clock of a card that has a deadline-bound pod.`

func main() {
	os.Exit(cli.Run(newCommand()))
}

func newCommand() *cobra.Command {
	options := controller.Options{Usage: usage.NewDefaultOptions()}
	loadingRules := clientcmd.NewDefaultClientConfigLoadingRules()
	command := &cobra.Command{
		Use:  "berth-controller",
		Long: longDescription,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return runController(loadingRules, options) },
	}
	flags := command.Flags()
	flags.StringVar(&loadingRules.ExplicitPath, "kubeconfig", "",
		"Path to a kubeconfig file. Not needed inside a cluster.")
	flags.StringVar(&options.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), v1alpha1.DefaultNamespace),
		"Namespace of Berth's Leases.")
	flags.BoolVar(&options.LeaderElect, "leader-elect", true,
		"Reconcile only while holding the berth-controller Lease.")
	flags.StringVar(&options.HealthAddress, "health-probe-bind-address", "",
		"Address for /healthz and /readyz, such as :8081. Disabled when empty.")
	flags.StringVar(&options.MetricsAddress, "metrics-bind-address", "0",
		"Address for Prometheus metrics, over HTTPS and with authentication, such as :8443. Disabled when 0.")
	flags.BoolVar(&options.DedicatedNodes, "dedicated-nodes", false,
		"Taint the nodes that have cards with "+v1alpha1.TaintDedicated+":NoSchedule.")
	flags.DurationVar(&options.MinHistory, "min-history", recommender.DefaultMinHistory,
		"How long a workload must have been measured before a smaller budget is recommended.")
	flags.DurationVar(&options.Usage.Period, "usage-period", options.Usage.Period,
		"How often the chargeback history is written.")
	flags.IntVar(&options.Usage.RetentionDays, "usage-retention-days", options.Usage.RetentionDays,
		"Number of days before today for which the chargeback history is kept.")
	flags.StringSliceVar(&options.Usage.LabelKeys, "usage-labels", options.Usage.LabelKeys,
		"Keys of the pod and namespace labels that the chargeback history records.")
	return command
}

func runController(loadingRules *clientcmd.ClientConfigLoadingRules, options controller.Options) error {
	if options.MinHistory < time.Second {
		return errors.New("--min-history must be at least 1s")
	}
	if err := options.Usage.Validate(); err != nil {
		return err
	}
	log.SetLogger(klog.Background())
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loadingRules, nil).ClientConfig()
	if err != nil {
		return fmt.Errorf("loading the kubeconfig: %w", err)
	}
	// Client-side rate limiting is disabled. The worker counts and API Priority and Fairness bound the load.
	config.QPS = -1
	return controller.Run(signals.SetupSignalHandler(), config, options)
}
