package hooks

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"
)

// minCandidateNodesPercentage is kube-scheduler's default.
const minCandidateNodesPercentage = 10

// Victim is a pod, or a group of pods that must be evicted together.
type Victim interface {
	Pods() []fwk.PodInfo
	Priority() int32
}

// PreemptionPolicy makes the decisions that Berth takes over from DefaultPreemption.
type PreemptionPolicy interface {
	// CanEvict reports whether victim may be preempted by a pod of higher priority.
	CanEvict(victim Victim) bool
	// SelectVictims returns the pods to evict so that pod fits a node. It is called concurrently for different nodes,
	// each with its own copy of cycleState and nodeInfo.
	SelectVictims(
		ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, nodeInfo fwk.NodeInfo, candidates []Victim,
	) ([]*corev1.Pod, *fwk.Status)
	// ListNodeScorers returns the functions that select among the nodes that have victims. The highest score wins,
	// and each function breaks the ties of the one before it.
	ListNodeScorers(victimsByNode map[string]*extenderv1.Victims) []func(nodeName string) int64
	// PrepareEviction is called before the eviction of each of victims. An error prevents that eviction.
	PrepareEviction(ctx context.Context, preemptors []*corev1.Pod, nodeName string, victims []*corev1.Pod) error
}

// Preemption is kube-scheduler's DefaultPreemption plugin with another PreemptionPolicy.
//
// Reason: DefaultPreemption evicts any pod of lower priority, and does not know which tenants share a card. Its
// sampling of nodes, asynchronous eviction, conditions and events are still needed, and are not extension points.
//
// Assumptions: PostFilter takes its nodes from NodesForStatusCode and its decisions from the Evaluator field, and every
// eviction passes through Executor.PreemptPod.
type Preemption struct {
	handle fwk.Handle
	plugin *defaultpreemption.DefaultPreemption
}

// NewPreemption returns a Preemption that runs dry runs until it has at least minCandidateNodes candidates.
func NewPreemption(ctx context.Context, handle fwk.Handle, minCandidateNodes int32) (*Preemption, error) {
	args := &config.DefaultPreemptionArgs{
		MinCandidateNodesPercentage: minCandidateNodesPercentage,
		MinCandidateNodesAbsolute:   minCandidateNodes,
	}
	plugin, err := defaultpreemption.New(ctx, args, handle, feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate))
	if err != nil {
		return nil, fmt.Errorf("creating the DefaultPreemption plugin: %w", err)
	}
	return &Preemption{handle: handle, plugin: plugin}, nil
}

// SetPolicy installs policy. Call it once, before PreemptOnNodes. pluginName appears in the victims' conditions.
func (p *Preemption) SetPolicy(pluginName string, policy PreemptionPolicy) {
	p.plugin.IsEligiblePod = func(_ fwk.NodeInfo, victim preemption.Victim, _ *corev1.Pod) bool {
		return policy.CanEvict(victim)
	}

	preemptPod := p.plugin.Executor.PreemptPod
	p.plugin.Executor.PreemptPod = func(
		ctx context.Context, candidate preemption.Candidate, preemptor preemption.ExecutorPreemptor,
		victim *corev1.Pod, name string,
	) (bool, error) {
		preemptorPods := slices.Collect(maps.Values(preemptor.Pods()))
		if err := policy.PrepareEviction(ctx, preemptorPods, candidate.Name(), candidate.Victims().Pods); err != nil {
			return false, err
		}
		return preemptPod(ctx, candidate, preemptor, victim, name)
	}

	adapter := policyAdapter{Interface: p.plugin, policy: policy}
	p.plugin.Evaluator = preemption.NewEvaluator(pluginName, p.handle, adapter, p.plugin.Executor)
}

// PreemptOnNodes runs DefaultPreemption's PostFilter, restricted to nodes.
func (p *Preemption) PreemptOnNodes(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader, nodes []fwk.NodeInfo,
) (*fwk.PostFilterResult, *fwk.Status) {
	return p.plugin.PostFilter(ctx, cycleState, pod, restrictedStatuses{NodeToStatusReader: statuses, nodes: nodes})
}

// ListVictims returns every pod of a node as a Victim. A group whose pods must be evicted together is one Victim, which
// includes its pods on other nodes.
func (p *Preemption) ListVictims(ctx context.Context, nodeInfo fwk.NodeInfo) ([]Victim, error) {
	domainVictims, err := p.plugin.Evaluator.GetVictimsOnNode(ctx, nodeInfo)
	return convertVictims(domainVictims), err
}

func convertVictims(domainVictims []*preemption.DomainVictim) []Victim {
	victims := make([]Victim, len(domainVictims))
	for index, victim := range domainVictims {
		victims[index] = victim
	}
	return victims
}

// PreEnqueue keeps a preemptor out of the active queue while its victims are being evicted.
func (p *Preemption) PreEnqueue(ctx context.Context, pod *corev1.Pod) *fwk.Status {
	return p.plugin.PreEnqueue(ctx, pod)
}

// EventsToRegister returns the events that release a pod that PreEnqueue has rejected.
func (p *Preemption) EventsToRegister(ctx context.Context) ([]fwk.ClusterEventWithHint, error) {
	return p.plugin.EventsToRegister(ctx)
}

// policyAdapter overrides two methods of DefaultPreemption's preemption.Interface.
type policyAdapter struct {
	preemption.Interface
	policy PreemptionPolicy
}

// SelectVictimsOnNode implements preemption.Interface. It reports no PDB violations, because the policy causes none.
func (a policyAdapter) SelectVictimsOnNode(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, nodeInfo fwk.NodeInfo,
	domainVictims []*preemption.DomainVictim, _ []*policyv1.PodDisruptionBudget,
) ([]*corev1.Pod, int, *fwk.Status) {
	victims, status := a.policy.SelectVictims(ctx, cycleState, pod, nodeInfo, convertVictims(domainVictims))
	return victims, 0, status
}

// OrderedScoreFuncs implements preemption.Interface.
func (a policyAdapter) OrderedScoreFuncs(
	_ context.Context, victimsByNode map[string]*extenderv1.Victims,
) []func(string) int64 {
	return a.policy.ListNodeScorers(victimsByNode)
}

// restrictedStatuses offers only some of the nodes on which preemption might help.
type restrictedStatuses struct {
	fwk.NodeToStatusReader
	nodes []fwk.NodeInfo
}

// NodesForStatusCode implements fwk.NodeToStatusReader.
func (s restrictedStatuses) NodesForStatusCode(fwk.NodeInfoLister, fwk.Code) ([]fwk.NodeInfo, error) {
	return s.nodes, nil
}
