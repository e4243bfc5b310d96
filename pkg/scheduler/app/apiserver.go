package app

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
	apimachineryversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/compatibility"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
)

// matchAPIServer makes the scheduler emulate the version of an older API server, because it would otherwise wait
// indefinitely for APIs that the server lacks. For any other server, it enables PodGroups if they are served. It
// returns the client with which it asked, or nil if the command line leaves nothing to detect.
func matchAPIServer(opts *options.Options) (discovery.DiscoveryInterface, error) {
	flags := opts.Flags.FlagSet("feature gate")
	emulatedVersionFlag := flags.Lookup("emulated-version")
	if emulatedVersionFlag.Changed || opts.WriteConfigTo != "" {
		return nil, nil
	}
	client, err := newDiscoveryClient(opts)
	if err != nil {
		return nil, err
	}
	info, err := client.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("getting the version of the API server: %w", err)
	}

	schedulerVersion := opts.ComponentGlobalsRegistry.EffectiveVersionFor(compatibility.DefaultKubeComponent).EmulationVersion()
	serverVersion := parseServerVersion(info, schedulerVersion)
	if serverVersion.LessThan(schedulerVersion) {
		return client, emulatedVersionFlag.Value.Set(serverVersion.String())
	}
	// Kubernetes' version skew policy lets a scheduler be one minor version older than the API server.
	if maxVersion := schedulerVersion.AddMinor(1); serverVersion.GreaterThan(maxVersion) {
		klog.Warningf("The API server is version %s, and berth-scheduler supports up to %s. berth-scheduler does not count "+
			"resources that newer features allocate. Upgrade Berth.", serverVersion, maxVersion)
	}
	return client, enablePodGroups(client, flags.Lookup("feature-gates").Value)
}

func newDiscoveryClient(opts *options.Options) (discovery.DiscoveryInterface, error) {
	kubeconfig := opts.Deprecated.Kubeconfig
	if opts.ConfigFile != "" {
		schedulerConfig, err := options.LoadConfigFromFile(klog.Logger{}, opts.ConfigFile)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", opts.ConfigFile, err)
		}
		kubeconfig = schedulerConfig.ClientConnection.Kubeconfig
	}
	restConfig, err := clientcmd.BuildConfigFromFlags(opts.Master, kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("loading the client configuration (outside a cluster, pass --kubeconfig): %w", err)
	}
	client, err := discovery.NewDiscoveryClientForConfig(restConfig)
	if err != nil {
		return nil, fmt.Errorf("creating the discovery client: %w", err)
	}
	return client, nil
}

// parseServerVersion returns the major and minor version that the API server behaves as, or fallback if info does not
// state one.
func parseServerVersion(info *apimachineryversion.Info, fallback *version.Version) *version.Version {
	text := info.GitVersion
	if info.EmulationMinor != "" {
		text = info.EmulationMajor + "." + info.EmulationMinor
	}
	parsed, err := version.ParseMajorMinor(text)
	if err != nil || parsed.Major() == 0 {
		return fallback
	}
	return parsed
}
