package app

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/berth-sh/berth/test/fixture"
)

func TestSetConfigDefaultsCompletesEmptyConfiguration(t *testing.T) {
	config := &configv1.KubeSchedulerConfiguration{}

	setConfigDefaults(config, "/path/to/kubeconfig", "berth-system")

	profile := config.Profiles[0]
	fitArgs := profile.PluginConfig[0].Args.Object.(*configv1.NodeResourcesFitArgs)
	spreadArgs := profile.PluginConfig[1].Args.Object.(*configv1.PodTopologySpreadArgs)
	fixture.RequireNoError(t,
		fixture.CheckValue("kubeconfig", config.ClientConnection.Kubeconfig, "/path/to/kubeconfig"),
		fixture.CheckValue("qps", config.ClientConnection.QPS, 5000),
		fixture.CheckValue("Lease name", config.LeaderElection.ResourceName, "berth-scheduler"),
		fixture.CheckValue("Lease namespace", config.LeaderElection.ResourceNamespace, "berth-system"),
		fixture.CheckValue("delayCacheUntilActive", config.DelayCacheUntilActive, true),
		fixture.CheckValue("percentageOfNodesToScore", *config.PercentageOfNodesToScore, 100),
		fixture.CheckValue("schedulerName", *profile.SchedulerName, "berth"),
		fixture.CheckValue("ignored resource group", fitArgs.IgnoredResourceGroups[0], "berth.sh"),
		fixture.CheckValue("defaultingType", spreadArgs.DefaultingType, configv1.ListDefaulting),
	)
}

func TestSetConfigDefaultsKeepsConfiguredValues(t *testing.T) {
	config := &configv1.KubeSchedulerConfiguration{Profiles: []configv1.KubeSchedulerProfile{{SchedulerName: new("custom")}}}
	config.ClientConnection.QPS = 10
	config.LeaderElection.ResourceName = "custom-lease"

	setConfigDefaults(config, "", "berth-system")

	fixture.RequireNoError(t,
		fixture.CheckValue("qps", config.ClientConnection.QPS, 10),
		fixture.CheckValue("Lease name", config.LeaderElection.ResourceName, "custom-lease"),
		fixture.CheckValue("schedulerName", *config.Profiles[0].SchedulerName, "custom"),
	)
}

func TestSetPluginDefaultsWeights(t *testing.T) {
	cases := map[string]struct {
		multiPoint      configv1.PluginSet
		expectedWeights map[string]int32
	}{
		"no plugin is configured": {
			expectedWeights: map[string]int32{
				"TaintToleration":   600_000,
				"NodeAffinity":      400_000,
				"PodTopologySpread": 400_000,
				"InterPodAffinity":  400_000,
				"Berth":             1_000,
			},
		},
		"configured weight and disabled plugin are kept": {
			multiPoint: configv1.PluginSet{
				Enabled:  []configv1.Plugin{{Name: "Berth", Weight: new(int32(7))}},
				Disabled: []configv1.Plugin{{Name: "TaintToleration"}, {Name: "NodeAffinity"}},
			},
			expectedWeights: map[string]int32{"PodTopologySpread": 400_000, "InterPodAffinity": 400_000, "Berth": 7},
		},
		"Berth cannot be disabled, and DefaultPreemption cannot be enabled": {
			multiPoint: configv1.PluginSet{
				Enabled:  []configv1.Plugin{{Name: "DefaultPreemption", Weight: new(int32(1))}},
				Disabled: []configv1.Plugin{{Name: "*"}},
			},
			expectedWeights: map[string]int32{"Berth": 1_000},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			plugins := &configv1.Plugins{MultiPoint: tc.multiPoint}

			setPluginDefaults(plugins)

			weights := map[string]int32{}
			for _, entry := range plugins.MultiPoint.Enabled {
				weights[entry.Name] = *entry.Weight
			}
			if diff := cmp.Diff(tc.expectedWeights, weights); diff != "" {
				t.Errorf("unexpected weights (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestSetPluginDefaultsMakesBerthTheFirstBinder(t *testing.T) {
	plugins := &configv1.Plugins{Bind: configv1.PluginSet{Enabled: []configv1.Plugin{{Name: "DefaultBinder"}, {Name: "Berth"}}}}

	setPluginDefaults(plugins)

	if diff := cmp.Diff([]configv1.Plugin{{Name: "Berth"}, {Name: "DefaultBinder"}}, plugins.Bind.Enabled); diff != "" {
		t.Errorf("unexpected bind plugins (-expected +actual):\n%s", diff)
	}
}
