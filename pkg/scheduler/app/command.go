// Package app is the berth-scheduler command: kube-scheduler with Berth's plugin and configuration defaults.
package app

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/server"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	upstreamapp "k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/scheduler/defaultlease"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduler/plugin"
)

// NewCommand returns the berth-scheduler command.
func NewCommand() *cobra.Command {
	opts := options.NewOptions()
	// The default port is kube-scheduler's, which may run on the same host.
	opts.SecureServing.BindPort = 0
	opts.Deprecated.PodMaxInUnschedulablePodsDuration = hooks.FlushDuration
	namespace := plugin.GetNamespace()
	hooks.OverrideConfigDefaults(func(config *configv1.KubeSchedulerConfiguration) {
		setConfigDefaults(config, opts.Deprecated.Kubeconfig, namespace)
	})

	cmd := &cobra.Command{
		Use: "berth-scheduler",
		Long: `berth-scheduler places pods that have "schedulerName: berth" on shared GPUs.

berth-scheduler is kube-scheduler with Berth's plugin, and accepts the same flags
and --config file. Outside a cluster it requires only --kubeconfig; inside a
cluster it requires no flag.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return runScheduler(opts) },
	}
	addFlags(cmd, opts, namespace)
	return cmd
}

// addFlags adds kube-scheduler's flags to cmd, and corrects the help text of those whose default Berth changes.
func addFlags(cmd *cobra.Command, opts *options.Options, namespace string) {
	globalFlags := opts.Flags.FlagSet("global")
	verflag.AddFlags(globalFlags)
	globalflag.AddGlobalFlags(globalFlags, cmd.Name(), logs.SkipLoggingConfigurationFlags())
	for _, flagSet := range opts.Flags.FlagSets {
		cmd.Flags().AddFlagSet(flagSet)
	}
	columns, _, _ := term.TerminalSize(cmd.OutOrStdout()) // Without a terminal, 0 columns disables wrapping.
	cliflag.SetUsageAndHelpFunc(cmd, *opts.Flags, columns)

	defaultValues := map[string]string{
		"pod-max-in-unschedulable-pods-duration": hooks.FlushDuration.String(),
		"secure-port":                            "0",
		"leader-elect-resource-name":             leaseName,
		"leader-elect-resource-namespace":        namespace,
		"kube-api-qps":                           strconv.Itoa(clientQPS),
		"kube-api-burst":                         strconv.Itoa(clientBurst),
	}
	for name, value := range defaultValues {
		cmd.Flags().Lookup(name).DefValue = value
	}
	cmd.Flags().Lookup("kubeconfig").Usage = "Path to a kubeconfig file. clientConnection.kubeconfig in --config takes precedence."
}

// runScheduler runs the scheduler until the process receives SIGTERM or SIGINT, or must restart to enable PodGroups.
func runScheduler(opts *options.Options) error {
	verflag.PrintAndExitIfRequested()
	discoveryClient, err := matchAPIServer(opts)
	if err != nil {
		return err
	}
	if err := opts.ComponentGlobalsRegistry.Set(); err != nil {
		return fmt.Errorf("applying the emulated version and feature gates: %w", err)
	}
	featureGate := opts.ComponentGlobalsRegistry.FeatureGateFor(compatibility.DefaultKubeComponent)
	if err := logsapi.ValidateAndApply(opts.Logs, featureGate); err != nil {
		return fmt.Errorf("applying the logging configuration: %w", err)
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if os.Getenv("GOGC") == "" {
		go tuneGarbageCollector(ctx)
	}
	extension := plugin.NewExtension(clock.RealClock{})
	config, sched, err := upstreamapp.Setup(ctx, opts, upstreamapp.WithPlugin(plugin.Name, extension.NewPlugin))
	if err != nil {
		return fmt.Errorf("creating the scheduler: %w", err)
	}
	if err := extension.Attach(ctx, sched, config.ComponentConfig.Profiles); err != nil {
		return fmt.Errorf("setting up the %s plugin: %w", plugin.Name, err)
	}
	defaultlease.Configure(config, clock.RealClock{})
	legacyregistry.RawMustRegister(extension.Collector())

	stopCtx, stop := context.WithCancel(server.SetupSignalContext())
	defer stop()
	if discoveryClient != nil && !setsPodGroupGate(opts.Flags.FlagSet("feature gate").Lookup("feature-gates").Value) {
		go func() {
			if waitForPodGroups(stopCtx, discoveryClient, podGroupPollPeriod) {
				klog.InfoS("The API server has begun to serve PodGroups; exiting, to enable them on restart")
				stop()
			}
		}()
	}
	go func() {
		<-stopCtx.Done()
		// Canceling ctx releases the Lease, so the binds in flight must complete first.
		extension.Drain()
		cancel()
	}()
	err = upstreamapp.Run(ctx, config, sched)
	if ctx.Err() != nil {
		// Run returns an error after a requested shutdown too.
		return nil
	}
	return err
}
