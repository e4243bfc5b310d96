package app

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduler/plugin"
)

// leaseName is the default name of the leader election Lease.
const leaseName = "berth-scheduler"

// Scores range from 0 to 100, and the weights form tiers in which one point outweighs all lower tiers. A pod's own
// preferences come first, and packing second. The in-tree plugins that spread load keep weight 1, and so decide only
// for pods that request no GPU.
const (
	packingWeight    = 1_000
	preferenceWeight = 200 * packingWeight
)

// kube-scheduler's default of 50 requests per second would limit throughput to about 50 pods per second.
const (
	clientQPS   = 5_000
	clientBurst = 5_000
)

// setConfigDefaults sets the fields that config omits. kube-scheduler's own defaults would use the default scheduler's
// name and Lease, and would spread pods instead of packing them.
func setConfigDefaults(config *configv1.KubeSchedulerConfiguration, kubeconfig, leaseNamespace string) {
	connection := &config.ClientConnection
	connection.Kubeconfig = cmp.Or(connection.Kubeconfig, kubeconfig)
	connection.QPS = cmp.Or(connection.QPS, clientQPS)
	connection.Burst = cmp.Or(connection.Burst, clientBurst)

	election := &config.LeaderElection
	election.ResourceName = cmp.Or(election.ResourceName, leaseName)
	election.ResourceNamespace = cmp.Or(election.ResourceNamespace, leaseNamespace)

	// The informers of a standby may lag behind the old leader's last binds, so a new leader must list everything again.
	config.DelayCacheUntilActive = true
	// A sample of the nodes could omit the best fit.
	config.PercentageOfNodesToScore = cmp.Or(config.PercentageOfNodesToScore, new(int32(100)))
	config.EnableContentionProfiling = cmp.Or(config.EnableContentionProfiling, new(false))

	if len(config.Profiles) == 0 {
		config.Profiles = []configv1.KubeSchedulerProfile{{}}
	}
	if len(config.Profiles) == 1 {
		config.Profiles[0].SchedulerName = cmp.Or(config.Profiles[0].SchedulerName, new(v1alpha1.SchedulerName))
	}
	for index := range config.Profiles {
		profile := &config.Profiles[index]
		profile.Plugins = cmp.Or(profile.Plugins, &configv1.Plugins{})
		setPluginDefaults(profile.Plugins)
		setPluginArgsDefaults(profile)
	}
}

// setPluginDefaults enables Berth's plugin in place of DefaultPreemption and before the other binders, and sets the
// score weights.
func setPluginDefaults(plugins *configv1.Plugins) {
	multiPoint := &plugins.MultiPoint
	// The weights of the preferences keep kube-scheduler's ratios.
	enablePlugin(multiPoint, names.TaintToleration, 3*preferenceWeight)
	enablePlugin(multiPoint, names.NodeAffinity, 2*preferenceWeight)
	enablePlugin(multiPoint, names.PodTopologySpread, 2*preferenceWeight)
	enablePlugin(multiPoint, names.InterPodAffinity, 2*preferenceWeight)
	enablePlugin(multiPoint, plugin.Name, packingWeight)

	// Berth's PostFilter replaces DefaultPreemption, which would evict tenants that are not preemptible.
	multiPoint.Enabled = slices.DeleteFunc(multiPoint.Enabled, matchPlugin(names.DefaultPreemption))
	multiPoint.Disabled = append(multiPoint.Disabled, configv1.Plugin{Name: names.DefaultPreemption})

	// Berth must be the first bind plugin, because the default one would bind a GPU pod without a grant.
	otherBinders := slices.DeleteFunc(plugins.Bind.Enabled, matchPlugin(plugin.Name))
	plugins.Bind.Enabled = slices.Insert(otherBinders, 0, configv1.Plugin{Name: plugin.Name})
}

// enablePlugin adds a plugin to set unless the administrator has disabled it, and gives it defaultWeight unless the
// administrator has set a weight. Berth's own plugin cannot be disabled.
func enablePlugin(set *configv1.PluginSet, name string, defaultWeight int32) {
	if index := slices.IndexFunc(set.Enabled, matchPlugin(name)); index >= 0 {
		set.Enabled[index].Weight = cmp.Or(set.Enabled[index].Weight, &defaultWeight)
		return
	}
	isDisabled := slices.ContainsFunc(set.Disabled, matchPlugin(name)) || slices.ContainsFunc(set.Disabled, matchPlugin("*"))
	if !isDisabled || name == plugin.Name {
		set.Enabled = append(set.Enabled, configv1.Plugin{Name: name, Weight: &defaultWeight})
	}
}

func matchPlugin(name string) func(configv1.Plugin) bool {
	return func(entry configv1.Plugin) bool { return entry.Name == name }
}

// setPluginArgsDefaults adapts the arguments of the NodeResourcesFit and PodTopologySpread plugins to Berth.
func setPluginArgsDefaults(profile *configv1.KubeSchedulerProfile) {
	// Nodes do not advertise Berth's resources.
	fitArgs := ensurePluginArgs(profile, names.NodeResourcesFit, &configv1.NodeResourcesFitArgs{})
	if !slices.Contains(fitArgs.IgnoredResourceGroups, v1alpha1.Group) {
		fitArgs.IgnoredResourceGroups = append(fitArgs.IgnoredResourceGroups, v1alpha1.Group)
	}
	// The system default constraints would spread replicas, and would outrank packing although no pod specifies them.
	spreadArgs := ensurePluginArgs(profile, names.PodTopologySpread, &configv1.PodTopologySpreadArgs{})
	spreadArgs.DefaultingType = cmp.Or(spreadArgs.DefaultingType, configv1.ListDefaulting)
}

// ensurePluginArgs returns the arguments of an in-tree plugin in profile. If there are none, it adds emptyArgs.
func ensurePluginArgs[T runtime.Object](profile *configv1.KubeSchedulerProfile, pluginName string, emptyArgs T) T {
	index := slices.IndexFunc(profile.PluginConfig, func(entry configv1.PluginConfig) bool { return entry.Name == pluginName })
	if index < 0 {
		index = len(profile.PluginConfig)
		profile.PluginConfig = append(profile.PluginConfig, configv1.PluginConfig{Name: pluginName})
	}
	if args, ok := profile.PluginConfig[index].Args.Object.(T); ok {
		return args
	}
	emptyArgs.GetObjectKind().SetGroupVersionKind(configv1.SchemeGroupVersion.WithKind(pluginName + "Args"))
	profile.PluginConfig[index].Args = runtime.RawExtension{Object: emptyArgs}
	return emptyArgs
}
