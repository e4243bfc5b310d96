package plugin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/berth-sh/berth/pkg/scheduler/preference"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// rankedConstraints are the constraints that preference.Ranker evaluates.
const rankedConstraints = fit.PreferredNodeAffinity | fit.PreferredTopologySpread | fit.RequiredTopologySpread

// planShortlist returns the size of the first shortlist for pod and, if the pod has constraints that a ranking
// evaluates, the ranking of nodeInfos. Preferences outrank packing, so the size is 0, which disables the shortlist, if a
// preference applies to the pod that no ranking covers.
func (p *Plugin) planShortlist(pod *corev1.Pod, nodeInfos []fwk.NodeInfo) (size int, ranking *preference.Ranking) {
	constraints := fit.FindConstraints(pod)
	if p.args.ShortlistSize == 0 || constraints.HasAny(fit.Preferences&^rankedConstraints) || p.affinities.matchesPod(pod) {
		return 0, nil
	}
	// The trial of a pod group changes the framework's snapshot temporarily, and the ranker caches results by generation.
	if constraints.HasAny(rankedConstraints) && p.ranker != nil && pod.Spec.SchedulingGroup == nil {
		// After an error, the plugin that owns the invalid field reports it.
		if ranking, err := p.ranker.RankNodes(pod, nodeInfos); err == nil {
			return p.args.ShortlistSize, ranking
		}
	}
	if constraints.HasAny(fit.Preferences) {
		return 0, nil
	}
	return p.args.ShortlistSize, nil
}

// preferencesOutrankPacking reports whether plugins has the filter and the scores that preference.Ranker models, and
// whether one point of each of those scores outweighs Berth's whole score. That is so unless an administrator has
// disabled a plugin or changed a weight.
func preferencesOutrankPacking(plugins *schedulerconfig.Plugins) bool {
	weights := map[string]int64{}
	for _, plugin := range plugins.Score.Enabled {
		weights[plugin.Name] = int64(plugin.Weight)
	}
	filtersBySpread := slices.ContainsFunc(plugins.Filter.Enabled, func(plugin schedulerconfig.Plugin) bool {
		return plugin.Name == names.PodTopologySpread
	})
	return filtersBySpread && min(weights[names.NodeAffinity], weights[names.PodTopologySpread]) > fwk.MaxScore*weights[Name]
}

// hasProfilePreferences reports whether the plugin arguments of profile add preferences to every pod. Preferences
// outrank packing, so such a profile cannot use a shortlist.
func hasProfilePreferences(profile *schedulerconfig.KubeSchedulerProfile) bool {
	return slices.ContainsFunc(profile.PluginConfig, addsPreferences)
}

func addsPreferences(pluginConfig schedulerconfig.PluginConfig) bool {
	switch args := pluginConfig.Args.(type) {
	case *schedulerconfig.NodeAffinityArgs:
		return args.AddedAffinity != nil && len(args.AddedAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0
	case *schedulerconfig.PodTopologySpreadArgs:
		return args.DefaultingType == schedulerconfig.SystemDefaulting ||
			slices.ContainsFunc(args.DefaultConstraints, isSoftConstraint)
	default:
		return false
	}
}

func isSoftConstraint(constraint corev1.TopologySpreadConstraint) bool {
	return constraint.WhenUnsatisfiable == corev1.ScheduleAnyway
}
