package hooks

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
)

const fakePluginName = "Fake"

type postFilterFunc func(context.Context, fwk.CycleState, *corev1.Pod, fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status)

// fakePlugin stands in for Berth's plugin. An extension point whose function is nil has no effect.
type fakePlugin struct {
	preFilter  func(fwk.CycleState) *fwk.PreFilterResult
	filter     func(nodeName string) *fwk.Status
	postFilter postFilterFunc
	handle     fwk.Handle
}

// newScheduler returns a scheduler that has plugin, and the nodes node-a and node-b.
func newScheduler(t *testing.T, plugin *fakePlugin, objects ...runtime.Object) *schedulertest.Scheduler {
	t.Helper()
	factory := func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		plugin.handle = handle
		return plugin, nil
	}
	objects = append(objects, schedulertest.NewNode("node-a"), schedulertest.NewNode("node-b"))
	return schedulertest.New(t, fakePluginName, factory, objects...)
}

func rejectNode(string) *fwk.Status {
	return fwk.NewStatus(fwk.Unschedulable, "rejected")
}

func (*fakePlugin) Name() string {
	return fakePluginName
}

func (p *fakePlugin) PreFilter(
	_ context.Context, cycleState fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo,
) (*fwk.PreFilterResult, *fwk.Status) {
	if p.preFilter == nil {
		return nil, nil
	}
	return p.preFilter(cycleState), nil
}

func (*fakePlugin) PreFilterExtensions() fwk.PreFilterExtensions {
	return nil
}

func (p *fakePlugin) Filter(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, nodeInfo fwk.NodeInfo) *fwk.Status {
	if p.filter == nil {
		return nil
	}
	return p.filter(nodeInfo.Node().Name)
}

func (p *fakePlugin) PostFilter(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader,
) (*fwk.PostFilterResult, *fwk.Status) {
	if p.postFilter == nil {
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	return p.postFilter(ctx, cycleState, pod, statuses)
}

func (*fakePlugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return nil, nil
}
