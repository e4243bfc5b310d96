package plugin

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

func createAndWaitForRejection(sched *schedulertest.Scheduler, pod *corev1.Pod) {
	sched.CreatePod(pod)
	sched.WaitForRejection(pod.Name)
}

func TestFreedCapacityRequeuesOnlyFirstWaitingPod(t *testing.T) {
	const backlogSize = 20
	cases := map[string]struct {
		blockers []runtime.Object
		limits   string
	}{
		"pods wait for VRAM": {
			blockers: []runtime.Object{newTenant(t, "blocker", "node-a", ""), newTenant(t, "other", "node-b", "")},
			limits:   "vram=8Gi",
		},
		"pods wait for CPU": {
			blockers: []runtime.Object{
				fixture.NewPod("blocker", "cpu=8", fixture.WithNodeName("node-a")),
				fixture.NewPod("other", "cpu=8", fixture.WithNodeName("node-b")),
			},
			limits: "vram=1Gi cpu=8",
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			sched, shared := startScheduler(t, tc.blockers...)
			for index := range backlogSize {
				createAndWaitForRejection(sched, fixture.NewPod(fmt.Sprint("pod-", index), tc.limits))
			}
			rejections := shared.metrics.Rejections.WithLabelValues(string(rejectionNoFit))
			oldRejectionCount := testutil.ToFloat64(rejections)

			sched.DeletePod("blocker")

			sched.WaitForBind("pod-0")
			// Every pod that has been requeued is scheduled before a newer pod.
			sched.CreatePod(fixture.NewPod("newer", ""))
			sched.WaitForBind("newer")
			// The first pod is rejected if kube-scheduler's cache sees the deletion later than Berth's does.
			if count := testutil.ToFloat64(rejections) - oldRejectionCount; count > 2 {
				t.Errorf("%v rejections followed the deletion, expected at most 2", count)
			}
		})
	}
}

func TestPodThatAnotherPluginRejectsPassesCapacityToNextPod(t *testing.T) {
	sched, _ := startScheduler(t,
		newTenant(t, "blocker", "node-a", ""),
		newTenant(t, "other", "node-b", ""),
		fixture.NewPod("server", "", fixture.WithNodeName("node-a"), withHostPort),
	)
	createAndWaitForRejection(sched, fixture.NewPod("first", "vram=8Gi", withHostPort))
	createAndWaitForRejection(sched, fixture.NewPod("second", "vram=8Gi"))

	sched.DeletePod("blocker")
	sched.WaitForBind("second")

	sched.DeletePod("second")
	sched.DeletePod("server")
	sched.WaitForBind("first")
}

func TestWaitingPodIsRequeuedOnceTaintNoLongerExcludesIt(t *testing.T) {
	taint := corev1.Taint{Key: "maintenance", Effect: corev1.TaintEffectNoSchedule}
	cases := map[string]func(*schedulertest.Scheduler) error{
		"taint is removed": func(sched *schedulertest.Scheduler) error {
			_, err := sched.Client.CoreV1().Nodes().Update(t.Context(), schedulertest.NewNode("node-a"), metav1.UpdateOptions{})
			return err
		},
		"toleration is added": func(sched *schedulertest.Scheduler) error {
			pod := sched.GetPod("pod")
			pod.Spec.Tolerations = []corev1.Toleration{{Key: taint.Key, Operator: corev1.TolerationOpExists}}
			// The fake client sets neither field.
			pod.Generation++
			pod.ResourceVersion += "1"
			_, err := sched.Client.CoreV1().Pods(pod.Namespace).Update(t.Context(), pod, metav1.UpdateOptions{})
			return err
		},
	}
	for name, admitPod := range cases {
		t.Run(name, func(t *testing.T) {
			sched, shared := startScheduler(t, newTenant(t, "blocker", "node-a", ""), newTenant(t, "other", "node-b", ""))
			taintedNode := schedulertest.NewNode("node-a")
			taintedNode.Spec.Taints = []corev1.Taint{taint}
			_, err := sched.Client.CoreV1().Nodes().Update(t.Context(), taintedNode, metav1.UpdateOptions{})
			fixture.RequireNoError(t, err)
			sched.WaitUntil("the node is tainted", func() bool {
				node := shared.cache.Node("node-a").Object
				return node != nil && len(node.Spec.Taints) > 0
			})
			createAndWaitForRejection(sched, fixture.NewPod("pod", "vram=8Gi"))
			sched.DeletePod("blocker")
			sched.WaitUntil("the card is free", func() bool { return shared.cache.Allocation("blocker") == nil })

			fixture.RequireNoError(t, admitPod(sched))

			sched.WaitForBind("pod")
		})
	}
}
