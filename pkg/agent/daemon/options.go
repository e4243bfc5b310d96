package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/nri"
)

// Options are the flags of berth-agent.
type Options struct {
	// Node is the name of the node that the agent runs on.
	Node string
	// Namespace is the namespace of the agent's Lease.
	Namespace string
	// HostRoot is the mount point of the node's root file system. All other paths are relative to it.
	HostRoot         string
	NVIDIADriverRoot string
	Period           time.Duration
	SamplePeriod     time.Duration
	// ExemptNamespaces are additional namespaces whose pods get NVIDIA cards without a grant.
	ExemptNamespaces []string
	Connector        nri.Connector
	// Restart makes the agent shut down and execute itself again, which is how it loads a new driver library. It is set
	// before the drivers are created.
	Restart func()

	stateDir       string
	metricsAddress string
	healthAddress  string
	kubeconfig     *clientcmd.ClientConfigLoadingRules
}

// addFlags adds the flags that only the agent itself uses.
func (o *Options) addFlags(flags *pflag.FlagSet) {
	o.kubeconfig = clientcmd.NewDefaultClientConfigLoadingRules()
	flags.StringVar(&o.Node, "node", os.Getenv("NODE_NAME"),
		"Name of this node in the cluster. The default is $NODE_NAME.")
	flags.StringVar(&o.kubeconfig.ExplicitPath, "kubeconfig", "",
		"Path to a kubeconfig file. Not needed inside a cluster.")
	flags.StringVar(&o.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), v1alpha1.DefaultNamespace),
		"Namespace of the agent's Lease.")
	flags.StringVar(&o.stateDir, "state-dir", "/var/lib/berth",
		"Directory for state that must survive a reboot.")
	flags.DurationVar(&o.Period, "period", 5*time.Second,
		"How often cards are read and memory limits are reconciled.")
	flags.DurationVar(&o.SamplePeriod, "sample-period", time.Second,
		"How often the usage and clocks of a card are sampled while it is in use.")
	flags.StringSliceVar(&o.ExemptNamespaces, "exempt-namespaces", nil,
		"Namespaces whose pods get NVIDIA cards without a grant, besides kube-system and the usual ones of NVIDIA's components.")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", "0",
		"Address for Prometheus metrics, over HTTPS and with authentication, such as :8443. 0 disables metrics.")
	flags.StringVar(&o.healthAddress, "health-probe-bind-address", "",
		"Address for /healthz, such as :8081. An empty address disables the endpoint.")
}

// addPersistentFlags adds the flags that the subcommands also use.
func (o *Options) addPersistentFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.HostRoot, "host-root", "/",
		"Mount point of the node's root file system. All other paths are relative to it.")
	flags.StringVar(&o.Connector.Socket, "nri-socket", nri.DefaultSocket,
		"The container runtime's NRI socket.")
	flags.StringVar(&o.Connector.CRISocket, "cri-socket", "",
		"The container runtime's CRI socket. The default is the runtime's standard path.")
	flags.StringVar(&o.Connector.RuntimeConfig, "runtime-config", "",
		"The container runtime's configuration file. The default is the runtime's standard path.")
	flags.StringVar(&o.NVIDIADriverRoot, "nvidia-driver-root", "",
		"Root directory of NVIDIA's driver. By default the GPU Operator's /run/nvidia/driver is tried, and then /.")
}

// complete derives the remaining options from the flags.
func (o *Options) complete() error {
	hostRoot, err := filepath.Abs(o.HostRoot)
	if err != nil {
		return fmt.Errorf("resolving --host-root: %w", err)
	}
	o.HostRoot = hostRoot
	o.Connector.HostRoot = hostRoot
	return nil
}

func (o *Options) validate() error {
	if o.Node == "" {
		return errors.New("set --node, or NODE_NAME, to this node's name in the cluster")
	}
	if o.Period <= 0 || o.SamplePeriod <= 0 {
		return errors.New("--period and --sample-period must be positive")
	}
	return nil
}
