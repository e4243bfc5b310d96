// Package plugin is Berth's plugin for the scheduling framework, and the wiring of its dependencies.
//
// The plugin makes no placement decision itself. It keeps package cache current from the informers, and translates
// between the framework's extension points and the decisions of the packages under pkg/scheduling.
package plugin

import (
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/apis/config"
	"github.com/berth-sh/berth/pkg/scheduler/binder"
	"github.com/berth-sh/berth/pkg/scheduler/claimcheck"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduler/preemption"
	"github.com/berth-sh/berth/pkg/scheduler/preference"
)

// In addition to these rules, the scheduler is bound to Kubernetes' system:kube-scheduler and system:volume-scheduler
// roles. The admission policy that protects the grant annotation requires the grant verb.
//
// +kubebuilder:rbac:groups=berth.sh,resources=gpucards;gpupolicies;workingsets,verbs=get;list;watch
// +kubebuilder:rbac:groups=berth.sh,resources=gpucards,verbs=grant
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,resourceNames=berth-scheduler,verbs=get;update,namespace=berth-system

// Name is the name of the plugin in a scheduler configuration.
const Name = "Berth"

// Plugin is Berth's plugin in one profile.
//
// Plugin does not implement SignPod, which disables the framework's batching. A batch reuses old scores, whereas the
// shortlist costs as little and is always current.
type Plugin struct {
	args               config.BerthArgs
	handle             fwk.Handle
	upstreamPreemption *hooks.Preemption

	// Extension.Attach sets the remaining fields, before any extension point is called for a pod.
	*sharedState
	binder       *binder.Binder
	claimChecker *claimcheck.Checker
	preemptor    *preemption.Preemptor
	// ranker is nil unless preferencesOutrankPacking is true for the profile. Only PreFilter uses it.
	ranker *preference.Ranker
}

var (
	_ fwk.PreEnqueuePlugin         = (*Plugin)(nil)
	_ fwk.EnqueueExtensions        = (*Plugin)(nil)
	_ fwk.PreFilterPlugin          = (*Plugin)(nil)
	_ fwk.FilterPlugin             = (*Plugin)(nil)
	_ fwk.PostFilterPlugin         = (*Plugin)(nil)
	_ fwk.PodGroupPostFilterPlugin = (*Plugin)(nil)
	_ fwk.ScorePlugin              = (*Plugin)(nil)
	_ fwk.ReservePlugin            = (*Plugin)(nil)
	_ fwk.BindPlugin               = (*Plugin)(nil)
)

// Name implements fwk.Plugin.
func (*Plugin) Name() string {
	return Name
}
