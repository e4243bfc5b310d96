package dedicatednodes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/test/fixture"
)

func TestReconcile(t *testing.T) {
	dedicated := corev1.Taint{Key: v1alpha1.TaintDedicated, Effect: corev1.TaintEffectNoSchedule}
	other := corev1.Taint{Key: "example.com/other", Effect: corev1.TaintEffectNoExecute}
	vram := new(resource.MustParse("8Gi"))
	discreteHardware := &v1alpha1.Hardware{VRAM: vram}
	testCases := map[string]struct {
		taints         []corev1.Taint
		cardSpec       v1alpha1.GPUCardSpec
		hardware       *v1alpha1.Hardware
		expectedTaints []corev1.Taint
	}{
		"card with a reported size": {
			taints:         []corev1.Taint{other},
			cardSpec:       v1alpha1.GPUCardSpec{NodeName: "node"},
			hardware:       discreteHardware,
			expectedTaints: []corev1.Taint{other, dedicated},
		},
		"integrated GPU with spec.vram": {
			cardSpec:       v1alpha1.GPUCardSpec{NodeName: "node", VRAM: vram},
			expectedTaints: []corev1.Taint{dedicated},
		},
		"integrated GPU without spec.vram": {
			cardSpec: v1alpha1.GPUCardSpec{NodeName: "node"},
			hardware: &v1alpha1.Hardware{},
		},
		"node without cards": {
			cardSpec: v1alpha1.GPUCardSpec{NodeName: "other-node"},
			hardware: discreteHardware,
		},
		"taint is not duplicated": {
			taints:         []corev1.Taint{dedicated},
			cardSpec:       v1alpha1.GPUCardSpec{NodeName: "node"},
			hardware:       discreteHardware,
			expectedTaints: []corev1.Taint{dedicated},
		},
		"taint remains without cards": {
			taints:         []corev1.Taint{dedicated},
			cardSpec:       v1alpha1.GPUCardSpec{NodeName: "other-node"},
			expectedTaints: []corev1.Taint{dedicated},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{Name: "node", Spec: corev1.NodeSpec{Taints: testCase.taints}}
			card := &v1alpha1.GPUCard{Name: "card", Spec: testCase.cardSpec, Status: v1alpha1.GPUCardStatus{Hardware: testCase.hardware}}
			env := controllertest.NewEnvironment(t, node, card)

			_, err := NewReconciler(env.Client).Reconcile(t.Context(), reconcile.Request{Name: node.Name})

			fixture.RequireNoError(t, err)
			var actual corev1.Node
			fixture.RequireNoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(node), &actual))
			controllertest.ExpectEqual(t, "taints", testCase.expectedTaints, actual.Spec.Taints)
		})
	}
}
