package hooks

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"
)

// Evictor preempts a pod outside a scheduling cycle.
//
// Reason: a running pod that grows has no scheduling cycle, but its victims need the same DisruptionTarget condition
// and event as those of a pending pod. A Job's pod failure policy reads that condition.
//
// Assumption: Executor.PreemptPod evicts a bound pod synchronously, and needs no other state of the Executor.
type Evictor struct {
	executor   *preemption.Executor
	pluginName string
}

// NewEvictor returns an Evictor. Call it before the scheduler's informers start.
func NewEvictor(handle fwk.Handle, pluginName string) *Evictor {
	features := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	return &Evictor{executor: preemption.NewExecutor(handle, features), pluginName: pluginName}
}

// Evict marks victim as preempted by preemptor, and deletes it. A victim that is already deleted is not an error.
func (e *Evictor) Evict(ctx context.Context, preemptor, victim *corev1.Pod) error {
	_, err := e.executor.PreemptPod(ctx, singleVictim{pod: victim}, boundPreemptor{Pod: preemptor}, victim, e.pluginName)
	if err != nil {
		return fmt.Errorf("preempting pod %s/%s: %w", victim.Namespace, victim.Name, err)
	}
	return nil
}

// singleVictim implements preemption.Candidate.
type singleVictim struct {
	pod *corev1.Pod
}

func (v singleVictim) Victims() *extenderv1.Victims {
	return &extenderv1.Victims{Pods: []*corev1.Pod{v.pod}}
}

func (v singleVictim) Name() string {
	return v.pod.Spec.NodeName
}

func (singleVictim) NumPodGroupDisruptions() int {
	return 0
}

// boundPreemptor implements preemption.ExecutorPreemptor.
type boundPreemptor struct {
	*corev1.Pod
}

func (p boundPreemptor) UID() types.UID {
	return p.Pod.UID
}

func (p boundPreemptor) SchedulerName() string {
	return p.Spec.SchedulerName
}

func (p boundPreemptor) Obj() runtime.Object {
	return p.Pod
}

func (p boundPreemptor) Pods() map[string]*corev1.Pod {
	return map[string]*corev1.Pod{p.Name: p.Pod}
}

func (p boundPreemptor) Priority() int32 {
	return schedulinghelpers.PodPriority(p.Pod)
}

func (boundPreemptor) Type() string {
	return "pod"
}
