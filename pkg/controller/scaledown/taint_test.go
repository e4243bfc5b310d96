package scaledown

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/test/fixture"
)

func TestTaintReconciler(t *testing.T) {
	otherTaint := corev1.Taint{Key: "other", Effect: corev1.TaintEffectNoSchedule}
	untainted := []corev1.Taint{otherTaint}
	tainted := []corev1.Taint{otherTaint, {Key: v1alpha1.TaintScaleDown, Effect: corev1.TaintEffectPreferNoSchedule}}
	testCases := map[string]struct {
		taints               []corev1.Taint
		repackName           string
		phase                v1alpha1.RepackPhase
		elapsed              time.Duration
		expectedTaints       []corev1.Taint
		expectedRequeueAfter time.Duration
		expectedEvents       []string
	}{
		"drain has started": {
			taints:               untainted,
			repackName:           "scale-down-uid",
			expectedTaints:       tainted,
			expectedRequeueAfter: time.Hour,
		},
		"node awaits its removal": {
			taints:               tainted,
			repackName:           "scale-down-uid",
			phase:                v1alpha1.RepackDone,
			elapsed:              time.Minute,
			expectedTaints:       tainted,
			expectedRequeueAfter: 59 * time.Minute,
		},
		"removal deadline has passed": {
			taints:         tainted,
			repackName:     "scale-down-uid",
			phase:          v1alpha1.RepackDone,
			elapsed:        time.Hour,
			expectedTaints: untainted,
			expectedEvents: []string{eventNodeNotRemoved},
		},
		"drain has failed": {
			taints:         tainted,
			repackName:     "scale-down-uid",
			phase:          v1alpha1.RepackFailed,
			expectedTaints: untainted,
		},
		"drain belongs to an earlier node of the same name": {
			taints:         tainted,
			repackName:     "scale-down-earlier",
			expectedTaints: untainted,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{Name: "node", UID: "uid", Spec: corev1.NodeSpec{Taints: testCase.taints}}
			env := controllertest.NewEnvironment(t, node, &v1alpha1.GPURepack{
				Name:   testCase.repackName,
				Spec:   v1alpha1.GPURepackSpec{NodeName: "node", Drain: &v1alpha1.NodeDrain{RemovalDeadline: controllertest.NewTime(time.Hour)}},
				Status: v1alpha1.GPURepackStatus{Phase: testCase.phase},
			})
			env.Clock.Step(testCase.elapsed)

			result, err := NewTaintReconciler(env.Client, env.Recorder, env.Clock).Reconcile(t.Context(), reconcile.Request{Name: "node"})

			fixture.RequireNoError(t, err, env.Client.Get(t.Context(), client.ObjectKeyFromObject(node), node))
			controllertest.ExpectEqual(t, "taints", testCase.expectedTaints, node.Spec.Taints)
			controllertest.ExpectEqual(t, "requeue delay", testCase.expectedRequeueAfter, result.RequeueAfter)
			controllertest.ExpectEqual(t, "events", testCase.expectedEvents, env.DrainEventReasons())
		})
	}
}
