// Package preemption evicts pods for a pod of higher priority, and decides when a pod should wait for other pods to
// exit instead.
//
// It replaces the DefaultPreemption plugin for all pods, because a pod that is only short of CPU must not evict a
// non-preemptible GPU tenant either. Package scheduling/preemption selects the victims that the cards require; this
// package verifies them with every plugin's filters, and adds victims for other resources.
package preemption

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/kube/metrics"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduler/queue"
	"github.com/berth-sh/berth/pkg/scheduling/pdb"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	victimsearch "github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Options configures a Preemptor.
type Options struct {
	// PluginName is the name of Berth's plugin.
	PluginName string
	Handle     fwk.Handle
	// Upstream must have been created with MinCandidateNodes.
	Upstream *hooks.Preemption
	Cache    *cache.Cache
	PDBs     *PDBTracker
	Clock    clock.Clock
	Metrics  *metrics.Scheduler
	// PublishPlaceholders returns once the API server has a placeholder pod for every reservation on the nodes.
	PublishPlaceholders func(ctx context.Context, nodeNames ...string) error
	// Evict preempts victim for a member of a pod group.
	Evict func(ctx context.Context, preemptor, victim *corev1.Pod) error
}

// Preemptor preempts for the pods of one profile. It implements hooks.PreemptionPolicy.
type Preemptor struct {
	options Options
	// attempt belongs to the current call of Preempt or PreemptForGroup. Only the scheduling goroutine makes those calls.
	attempt *attempt
	// removedPods is set during the dry runs of PreemptForGroup.
	removedPods planner.RemovedPods
	// evictingGroups has the key of each pod group whose victims are being evicted.
	evictingGroups sync.Map
	// recentPreemptors has the UID of each pod for which an eviction may have been sent within evictionRecordTTL.
	recentPreemptors *utilcache.Expiring
	// publishFailures maps the UID of a pod to a message, if the last publication of its placeholder has failed.
	publishFailures *utilcache.Expiring
}

// attempt is the state of one call of Preempt.
type attempt struct {
	// candidates lists the nodes with the victims that their cards require, in order of increasing cost.
	candidates []victimsearch.Candidate
	// rankByNode maps a node name to its index in candidates.
	rankByNode map[string]int

	// mu guards the fields below, because dry runs are concurrent.
	mu            sync.Mutex
	pdbChecker    *pdb.Checker
	victimsByNode map[string][]*corev1.Pod
}

// Result is the outcome of Preempt.
type Result struct {
	// PostFilterResult is nil if the pod's nomination must not change.
	PostFilterResult *fwk.PostFilterResult
	Status           *fwk.Status
	Victims          []*corev1.Pod
	// IsBlockedByPDB is true if preemption failed, and a PodDisruptionBudget protected a possible victim.
	IsBlockedByPDB bool
	// NeedsAnotherCycle is true if some nodes are left for the pod's next scheduling cycle.
	NeedsAnotherCycle bool
}

// New returns a Preemptor, and installs it as the policy of options.Upstream.
func New(options Options) *Preemptor {
	preemptor := newPreemptor(options)
	options.Upstream.SetPolicy(options.PluginName, preemptor)
	return preemptor
}

func newPreemptor(options Options) *Preemptor {
	return &Preemptor{
		options:          options,
		recentPreemptors: utilcache.NewExpiringWithClock(options.Clock),
		publishFailures:  utilcache.NewExpiringWithClock(options.Clock),
	}
}

// Preempt starts the eviction of victims for pod, if a node has any that make the pod fit. statuses contains the
// results of the filters.
func (p *Preemptor) Preempt(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader,
) Result {
	if !victimsearch.CanPreempt(pod) || !p.options.Cache.HasPotentialVictims(state.NewPendingPod(pod)) {
		return Result{
			PostFilterResult: framework.NewPostFilterResultWithNominatedNode(""),
			Status:           fwk.NewStatus(fwk.Unschedulable),
		}
	}

	// The pod is registered before the search, so that a PDB that changes during the search requeues it.
	requeueCount := p.options.PDBs.addBlockedPod(pod)
	progress := &queue.PreemptionProgress{}
	// cycle is nil if another plugin's PreFilter rejected the pod before Berth's ran. The cards are not searched then.
	cycle := cache.ReadCycle(cycleState)
	if cycle != nil && cycle.Unschedulable != nil {
		// The search may span several cycles. The sum of PDB and node events tells progress whether any occurred meanwhile.
		requeueCount += cycle.RequeueCount
		progress = &cycle.Unschedulable.Preemption
	}
	p.options.PDBs.selectionMu.Lock()
	defer p.options.PDBs.selectionMu.Unlock()
	p.attempt = &attempt{pdbChecker: p.options.PDBs.NewChecker(), victimsByNode: map[string][]*corev1.Pod{}}

	nodeInfos, err := statuses.NodesForStatusCode(p.options.Handle.SnapshotSharedLister().NodeInfos(), fwk.Unschedulable)
	if err != nil {
		return Result{Status: fwk.AsStatus(fmt.Errorf("listing the nodes on which preemption might help: %w", err))}
	}
	groups := nodeGroups{preferred: nodeInfos}
	if cycle != nil {
		groups = p.groupNodes(cycle, pod, nodeInfos, progress)
	}

	result := p.preemptOnNodes(ctx, cycleState, pod, statuses, groups.preferred)
	if result.hasNoCandidate() && len(groups.fallback) > 0 {
		result = p.preemptOnNodes(ctx, cycleState, pod, statuses, groups.fallback)
	}

	result.IsBlockedByPDB = !result.Status.IsSuccess() && (p.attempt.pdbChecker.HasDenied || progress.IsBlockedByPDB())
	if result.hasNoCandidate() {
		result.NeedsAnotherCycle = progress.RecordFailure(groups.deferred, requeueCount, result.IsBlockedByPDB)
	} else {
		progress.Reset()
	}
	if !result.IsBlockedByPDB {
		p.options.PDBs.RemoveBlockedPod(pod)
	}
	if result.Status.IsSuccess() {
		nodeName := result.PostFilterResult.NominatedNodeName
		result.Victims = p.attempt.victimsByNode[nodeName]
		p.options.PDBs.recordEvictions(result.Victims)
		p.recordPreemption(klog.FromContext(ctx).WithValues("pod", klog.KObj(pod), "node", nodeName), result.Victims)
	}
	return result
}

func (p *Preemptor) preemptOnNodes(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader, nodeInfos []fwk.NodeInfo,
) Result {
	postFilterResult, status := p.options.Upstream.PreemptOnNodes(ctx, cycleState, pod, statuses, nodeInfos)
	return Result{PostFilterResult: postFilterResult, Status: status}
}

// hasNoCandidate reports whether the pod was eligible to preempt, and no node had suitable victims.
func (r Result) hasNoCandidate() bool {
	return r.Status.IsRejected() && r.PostFilterResult != nil
}

func (p *Preemptor) recordPreemption(logger klog.Logger, victims []*corev1.Pod) {
	p.options.Metrics.Preemptions.WithLabelValues().Inc()
	p.options.Metrics.PreemptionVictims.WithLabelValues().Add(float64(len(victims)))
	logger.V(2).Info("Preempting pods", "victims", klog.KObjSlice(victims))
}

// allowsEviction reports whether the PDBs allow all of pods to be evicted together.
func (a *attempt) allowsEviction(pods []*corev1.Pod) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(pods) == 0 || a.pdbChecker.AllowsEviction(pods)
}

func (a *attempt) setVictims(nodeName string, victims []*corev1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.victimsByNode[nodeName] = victims
}
