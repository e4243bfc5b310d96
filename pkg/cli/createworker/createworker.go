// Package createworker implements `kubectl berth create-worker`, which creates a GPUWorker and prints its kubeconfig.
package createworker

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/kube/workercredential"
)

const long = `Create a GPUWorker with its ServiceAccount and roles, and print a kubeconfig for berth-worker.

The credential can write the worker's own status and Lease. In the Job namespaces, it can read Jobs,
ConfigMaps and the listed Secrets, and write the status of the Jobs that the worker claims.

Run the command again to renew the token or to change the lists. Earlier tokens stay valid until they
expire. To revoke all of them, run: kubectl delete gpuworker NAME`

const example = `  (umask 077; kubectl berth create-worker desk --job-namespaces lab > worker.kubeconfig)
  kubectl berth create-worker desk --job-namespaces lab,ml --secrets ml/hf-token --duration 2160h`

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	Credential workercredential.Options
	// SecretNames has the form NAMESPACE/NAME.
	SecretNames  []string
	WorkerServer string
	DryRun       flags.DryRun

	config *rest.Config
}

// NewCommand returns the create-worker command.
func NewCommand(clientGetter genericclioptions.RESTClientGetter, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:               "create-worker NAME --job-namespaces NAMESPACE[,...]",
		Short:             "Create a GPUWorker, and print the kubeconfig for its machine",
		Long:              long,
		Example:           example,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.Complete(clientGetter, args); err != nil {
				return err
			}
			if err := o.Validate(); err != nil {
				return err
			}
			return o.Run(cmd.Context())
		},
	}
	flagSet := cmd.Flags()
	flagSet.StringSliceVar(&o.Credential.JobNamespaces, "job-namespaces", nil, "The namespaces whose Jobs the worker may claim.")
	flagSet.StringSliceVar(&o.SecretNames, "secrets", nil, "The Secrets that the worker may read, each as NAMESPACE/NAME.")
	flagSet.DurationVar(&o.Credential.Duration, "duration", workercredential.DefaultDuration, "The token's lifetime. The API server may shorten it.")
	flagSet.StringVar(&o.Credential.BerthNamespace, "berth-namespace", v1alpha1.DefaultNamespace, "The namespace in which Berth is installed.")
	flagSet.StringVar(&o.WorkerServer, "worker-server", "", "The URL at which the worker reaches the API server, if it differs from yours.")
	o.DryRun.AddFlag(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("job-namespaces"))
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(clientGetter genericclioptions.RESTClientGetter, args []string) error {
	o.Credential.WorkerName = args[0]
	for _, secretName := range o.SecretNames {
		namespace, name, hasNamespace := strings.Cut(secretName, "/")
		if !hasNamespace {
			return fmt.Errorf("--secrets has the value %q, expected NAMESPACE/NAME", secretName)
		}
		o.Credential.Secrets = append(o.Credential.Secrets, types.NamespacedName{Namespace: namespace, Name: name})
	}
	config, err := clientGetter.ToRESTConfig()
	if err != nil {
		return fmt.Errorf("loading the kubeconfig: %w", err)
	}
	// The command sends a short burst of requests, which client-side rate limiting would only delay.
	config.QPS = -1
	o.config = config
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	if o.WorkerServer != "" {
		if server, err := url.Parse(o.WorkerServer); err != nil || server.Scheme != "https" || server.Host == "" {
			return fmt.Errorf("--worker-server is %q, expected a URL such as https://192.168.1.10:6443", o.WorkerServer)
		}
	}
	return o.Credential.Validate()
}

// Run writes the kubeconfig to standard output, and everything else to standard error.
func (o *Options) Run(ctx context.Context) error {
	workerName := o.Credential.WorkerName
	if o.DryRun.IsSet() {
		if !o.DryRun.IsClient() {
			if err := workercredential.DryRun(ctx, o.config, o.Credential); err != nil {
				return err
			}
		}
		return printers.PrintLinef(o.ErrOut, "gpuworker.berth.sh/%s configured%s", workerName, o.DryRun.Suffix())
	}

	kubeconfig, err := workercredential.Create(ctx, o.config, o.Credential)
	if err != nil {
		return err
	}
	cluster := kubeconfig.Clusters[workerName]
	if o.WorkerServer != "" {
		cluster.Server = o.WorkerServer
	} else if isLoopbackURL(cluster.Server) {
		printers.PrintWarningf(o.ErrOut, "another machine cannot reach the server %s; set --worker-server", cluster.Server)
	}
	content, err := clientcmd.Write(*kubeconfig)
	if err != nil {
		return fmt.Errorf("encoding the kubeconfig: %w", err)
	}
	if _, err := o.Out.Write(content); err != nil {
		return fmt.Errorf("writing the kubeconfig: %w", err)
	}
	expiry, err := workercredential.ReadExpiry(ctx, o.config, workerName)
	if err != nil {
		return err
	}
	return printers.PrintLinef(o.ErrOut, "gpuworker.berth.sh/%s configured; the token expires at %s", workerName, expiry)
}

func isLoopbackURL(rawURL string) bool {
	server, err := url.Parse(rawURL)
	if err != nil {
		return false
	}
	address, err := netip.ParseAddr(server.Hostname())
	return server.Hostname() == "localhost" || (err == nil && address.IsLoopback())
}
