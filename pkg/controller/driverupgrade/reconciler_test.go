package driverupgrade

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/gpuoperator"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// newNode returns a node whose upgrade state is upgradeState.
func newNode(upgradeState string, isCordoned bool) *corev1.Node {
	return &corev1.Node{
		Name:   "node",
		Labels: map[string]string{gpuoperator.LabelUpgradeState: upgradeState},
		Spec:   corev1.NodeSpec{Unschedulable: isCordoned},
	}
}

func pauseClients(node *corev1.Node) *corev1.Node {
	node.Labels["nvidia.com/gpu.deploy.dcgm-exporter"] = "paused-for-driver-upgrade"
	return node
}

func newCard(name string, vendor v1alpha1.Vendor) *v1alpha1.GPUCard {
	return &v1alpha1.GPUCard{
		Name:   name,
		Spec:   v1alpha1.GPUCardSpec{NodeName: "node"},
		Status: v1alpha1.GPUCardStatus{Hardware: &v1alpha1.Hardware{Vendor: vendor}},
	}
}

func TestReconcile(t *testing.T) {
	testCases := map[string]struct {
		// versions are the versions of the Node before the reconcile.
		versions []*corev1.Node
		// elapsed is the time from the last version to the reconcile.
		elapsed         time.Duration
		expectsEviction bool
		expectsDelay    bool
	}{
		"node is only cordoned": {versions: []*corev1.Node{newNode("upgrade-done", true)}},
		"waiting for jobs":      {versions: []*corev1.Node{newNode("wait-for-jobs-required", true)}},
		"Operator has already moved past its own drain": {
			versions:        []*corev1.Node{newNode("pod-deletion-required", true), newNode("pod-restart-required", true)},
			expectsEviction: true,
		},
		"driver pod restarts with the same driver": {
			versions: []*corev1.Node{newNode("upgrade-required", true), pauseClients(newNode("pod-restart-required", true))},
		},
		"restart after an earlier upgrade": {
			versions: []*corev1.Node{newNode("drain-required", true), newNode("upgrade-done", false), newNode("pod-restart-required", true)},
		},
		"upgrade failed":                  {versions: []*corev1.Node{newNode("upgrade-failed", true)}, expectsEviction: true},
		"administrator uncordons":         {versions: []*corev1.Node{newNode("drain-required", true), newNode("upgrade-failed", false)}},
		"driver manager keeps the driver": {versions: []*corev1.Node{pauseClients(newNode("", false))}},
		"driver manager cordons to unload": {
			versions:        []*corev1.Node{pauseClients(newNode("", false)), pauseClients(newNode("", true)), pauseClients(newNode("", true))},
			expectsEviction: true,
		},
		"driver manager starts on a cordoned node": {
			versions:     []*corev1.Node{newNode("", true), pauseClients(newNode("", true))},
			expectsDelay: true,
		},
		"driver manager finishes on a cordoned node": {
			versions: []*corev1.Node{newNode("", true), pauseClients(newNode("", true)), newNode("", true)},
			elapsed:  maxRestartDuration,
		},
		"driver manager is blocked on a cordoned node": {
			versions:        []*corev1.Node{newNode("", true), pauseClients(newNode("", true))},
			elapsed:         maxRestartDuration,
			expectsEviction: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := controllertest.NewEnvironment(t,
				newCard("nvidia", v1alpha1.VendorNVIDIA),
				newCard("intel", v1alpha1.VendorIntel),
				fixture.NewBoundPod(t, "on-nvidia", "node", grant.Grant{Card: "nvidia", VRAM: size.Gi}),
				fixture.NewBoundPod(t, "on-intel", "node", grant.Grant{Card: "intel", VRAM: size.Gi}),
				fixture.NewPod("non-gpu", "", fixture.WithNodeName("node")))
			reconciler := NewReconciler(env.Client, env.Pods, eviction.NewEvictor(env.Client, env.Recorder, env.Clock), env.Clock)
			queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
			defer queue.ShutDown()
			var previous *corev1.Node
			for _, node := range testCase.versions {
				reconciler.handleNodeEvent(previous, node, queue)
				previous = node
			}
			env.Clock.Step(testCase.elapsed)

			result, err := reconciler.Reconcile(t.Context(), reconcile.Request{Name: "node"})

			fixture.RequireNoError(t, err)
			var expectedEvictions []string
			if testCase.expectsEviction {
				expectedEvictions = []string{"on-nvidia"}
			}
			controllertest.ExpectEqual(t, "evictions", expectedEvictions, env.EvictedPods)
			controllertest.ExpectEqual(t, "requeue", testCase.expectsEviction || testCase.expectsDelay, result.RequeueAfter > 0)
		})
	}
}
