package hooks

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

// fakePolicy selects every candidate on a node, and prefers node-b.
type fakePolicy struct {
	sched      *schedulertest.Scheduler
	prepareErr error
	// preparations receives the first call of PrepareEviction.
	preparations chan preparation
}

type preparation struct {
	preemptor    string
	nodeName     string
	victim       string
	victimExists bool
}

func (*fakePolicy) CanEvict(Victim) bool {
	return true
}

func (*fakePolicy) SelectVictims(
	_ context.Context, _ fwk.CycleState, _ *corev1.Pod, _ fwk.NodeInfo, candidates []Victim,
) ([]*corev1.Pod, *fwk.Status) {
	var victims []*corev1.Pod
	for _, candidate := range candidates {
		victims = append(victims, candidate.Pods()[0].GetPod())
	}
	return victims, nil
}

func (*fakePolicy) ListNodeScorers(map[string]*extenderv1.Victims) []func(string) int64 {
	scores := map[string]int64{"node-b": 1}
	return []func(string) int64{func(nodeName string) int64 { return scores[nodeName] }}
}

func (p *fakePolicy) PrepareEviction(
	_ context.Context, preemptors []*corev1.Pod, nodeName string, victims []*corev1.Pod,
) error {
	call := preparation{
		preemptor:    preemptors[0].Name,
		nodeName:     nodeName,
		victim:       victims[0].Name,
		victimExists: p.sched.GetPod(victims[0].Name) != nil,
	}
	select {
	case p.preparations <- call:
	default:
	}
	return p.prepareErr
}

func TestPreemptionFollowsThePolicy(t *testing.T) {
	cases := map[string]struct {
		offeredNodes []string
		prepareErr   error
		expectedNode string
	}{
		// kube-scheduler's own scorers would select node-a, whose victim has the lower priority.
		"policy selects the node":               {offeredNodes: []string{"node-a", "node-b"}, expectedNode: "node-b"},
		"only the offered nodes are candidates": {offeredNodes: []string{"node-a"}, expectedNode: "node-a"},
		"failed preparation prevents the eviction": {
			offeredNodes: []string{"node-a"},
			prepareErr:   errors.New("not published"),
			expectedNode: "node-a",
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			plugin := &fakePlugin{}
			sched := newScheduler(t, plugin,
				fixture.NewPod("victim-on-node-a", "cpu=8", fixture.WithNodeName("node-a"), fixture.WithPriority(1)),
				fixture.NewPod("victim-on-node-b", "cpu=8", fixture.WithNodeName("node-b"), fixture.WithPriority(2)),
			)
			preemption, err := NewPreemption(t.Context(), plugin.handle, 100)
			fixture.RequireNoError(t, err)
			policy := &fakePolicy{sched: sched, prepareErr: tc.prepareErr, preparations: make(chan preparation, 1)}
			preemption.SetPolicy(fakePluginName, policy)
			plugin.postFilter = newPreemptingPostFilter(preemption, tc.offeredNodes)
			sched.Start()

			sched.CreatePod(fixture.NewPod("preemptor", "cpu=8", fixture.WithPriority(10)))

			victim := "victim-on-" + tc.expectedNode
			sched.WaitUntil("PrepareEviction is called", func() bool { return len(policy.preparations) > 0 })
			expected := preparation{preemptor: "preemptor", nodeName: tc.expectedNode, victim: victim, victimExists: true}
			fixture.RequireNoError(t, fixture.CheckValue("call of PrepareEviction", <-policy.preparations, expected))
			if tc.prepareErr == nil {
				sched.WaitUntil("the victim is deleted", func() bool { return sched.GetPod(victim) == nil })
				return
			}
			sched.WaitUntil("the eviction has ended", func() bool {
				return preemption.PreEnqueue(t.Context(), sched.GetPod("preemptor")).IsSuccess()
			})
			fixture.RequireNoError(t, fixture.CheckValue("existence of the victim", sched.GetPod(victim) != nil, true))
		})
	}
}

func newPreemptingPostFilter(preemption *Preemption, nodeNames []string) postFilterFunc {
	return func(
		ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader,
	) (*fwk.PostFilterResult, *fwk.Status) {
		var nodeInfos []fwk.NodeInfo
		for _, nodeName := range nodeNames {
			nodeInfo, err := preemption.handle.SnapshotSharedLister().NodeInfos().Get(nodeName)
			if err != nil {
				return nil, fwk.AsStatus(err)
			}
			nodeInfos = append(nodeInfos, nodeInfo)
		}
		return preemption.PreemptOnNodes(ctx, cycleState, pod, statuses, nodeInfos)
	}
}
