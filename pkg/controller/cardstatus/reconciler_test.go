package cardstatus

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// nodeObjects contains the API objects of one node with one card.
type nodeObjects struct {
	card  *v1alpha1.GPUCard
	node  *corev1.Node
	lease *coordinationv1.Lease
	pods  []client.Object
}

// newNodeObjects returns a node whose card is healthy, and whose agent has just renewed a Lease of 40s.
func newNodeObjects(t *testing.T) *nodeObjects {
	t.Helper()
	card := &fixture.NewCards(t, "a30")[0]
	card.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionHealthy, Status: metav1.ConditionTrue}}
	return &nodeObjects{
		card: card,
		node: &corev1.Node{Name: card.Spec.NodeName},
		lease: &coordinationv1.Lease{
			Namespace: v1alpha1.DefaultNamespace,
			Name:      objectname.ForAgentLease(card.Spec.NodeName),
			Spec:      controllertest.NewLeaseSpec(0, 40),
		},
	}
}

func (o *nodeObjects) addTenant(t *testing.T, name string, cardGrant grant.Grant) {
	t.Helper()
	cardGrant.Card = o.card.Name
	o.pods = append(o.pods, fixture.NewBoundPod(t, name, o.node.Name, cardGrant))
}

func (o *nodeObjects) newReconciler(t *testing.T) (*Reconciler, *controllertest.Environment) {
	t.Helper()
	env := controllertest.NewEnvironment(t, append([]client.Object{o.card, o.node, o.lease}, o.pods...)...)
	return NewReconciler(env.Client, env.Pods, env.Clock, v1alpha1.DefaultNamespace), env
}

// storeAppliedStatus merges the last applied status into the stored card, as the API server would.
func (o *nodeObjects) storeAppliedStatus(t *testing.T, env *controllertest.Environment) {
	t.Helper()
	applied := env.AppliedStatuses[len(env.AppliedStatuses)-1]
	o.card.Status.Conditions = append(o.card.Status.Conditions, applied.Conditions...)
	o.card.Status.Tenants = applied.Tenants
	o.card.Status.Totals = applied.Totals
	fixture.RequireNoError(t, env.Client.Update(t.Context(), o.card))
}

func reconcileNode(t *testing.T, reconciler *Reconciler, objects *nodeObjects) reconcile.Result {
	t.Helper()
	result, err := reconciler.Reconcile(t.Context(), newNodeRequest(objects.node.Name))
	fixture.RequireNoError(t, err)
	return result
}

func TestReconcileSetsReadyCondition(t *testing.T) {
	testCases := map[string]struct {
		modify         func(*nodeObjects)
		expectedReason string
	}{
		"healthy card": {
			modify:         func(*nodeObjects) {},
			expectedReason: v1alpha1.ReasonServing,
		},
		"Lease was never renewed": {
			modify:         func(o *nodeObjects) { o.lease.Spec.RenewTime = nil },
			expectedReason: v1alpha1.ReasonAgentSilent,
		},
		"stale Lease does not make a card Ready": {
			modify:         func(o *nodeObjects) { o.lease.Spec = controllertest.NewLeaseSpec(-time.Hour, 40) },
			expectedReason: v1alpha1.ReasonAgentSilent,
		},
		"stale Lease keeps a card Ready until it expires": {
			modify: func(o *nodeObjects) {
				o.lease.Spec = controllertest.NewLeaseSpec(-time.Hour, 40)
				meta.SetStatusCondition(&o.card.Status.Conditions, metav1.Condition{
					Type:   v1alpha1.ConditionReady,
					Status: metav1.ConditionTrue,
				})
			},
			expectedReason: v1alpha1.ReasonServing,
		},
		"recovery has failed": {
			modify: func(o *nodeObjects) {
				o.card.Status.Recovery = &v1alpha1.Recovery{Phase: v1alpha1.RecoveryGaveUp}
			},
			expectedReason: v1alpha1.ReasonQuarantined,
		},
		"health is not reported": {
			modify:         func(o *nodeObjects) { o.card.Status.Conditions = nil },
			expectedReason: v1alpha1.ReasonUnreported,
		},
		"unhealthy card": {
			modify: func(o *nodeObjects) {
				o.card.Status.Conditions[0].Status = metav1.ConditionFalse
				o.card.Status.Conditions[0].Reason = "Wedged"
			},
			expectedReason: "Wedged",
		},
		"unknown size": {
			modify:         func(o *nodeObjects) { o.card.Status.Hardware.VRAM = nil },
			expectedReason: v1alpha1.ReasonVRAMUnknown,
		},
		"device plugin advertises GPUs": {
			modify: func(o *nodeObjects) {
				o.node.Status.Allocatable = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
			},
			expectedReason: v1alpha1.ReasonOtherAllocator,
		},
		"device plugin was removed": {
			modify: func(o *nodeObjects) {
				o.node.Status.Allocatable = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("0")}
			},
			expectedReason: v1alpha1.ReasonServing,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := newNodeObjects(t)
			testCase.modify(objects)
			reconciler, env := objects.newReconciler(t)

			reconcileNode(t, reconciler, objects)

			ready := meta.FindStatusCondition(env.AppliedStatuses[0].Conditions, v1alpha1.ConditionReady)
			controllertest.ExpectEqual(t, "reason", testCase.expectedReason, ready.Reason)
			controllertest.ExpectEqual(t, "readiness", testCase.expectedReason == v1alpha1.ReasonServing, ready.Status == metav1.ConditionTrue)
		})
	}
}

func TestReconcileAppliesOnlyOwnedFields(t *testing.T) {
	objects := newNodeObjects(t)
	objects.addTenant(t, "second", grant.Grant{VRAM: 2 * size.Gi})
	objects.addTenant(t, "first", grant.Grant{VRAM: 4 * size.Gi})
	reconciler, env := objects.newReconciler(t)

	reconcileNode(t, reconciler, objects)

	applied := env.AppliedStatuses[0]
	var summary []string
	for _, tenant := range applied.Tenants {
		summary = append(summary, tenant.Name+"="+tenant.Budget.String())
	}
	for _, condition := range applied.Conditions {
		summary = append(summary, condition.Type+"="+string(condition.Status))
	}
	expected := []string{"first=4Gi", "second=2Gi", "FullyBudgeted=Unknown", "Quarantined=False", "Ready=True"}
	controllertest.ExpectEqual(t, "tenants and conditions", expected, summary)
	controllertest.ExpectEqual(t, "budgeted VRAM", "6Gi", applied.Totals.Budgeted.String())
	controllertest.ExpectEqual(t, "hardware", nil, applied.Hardware)
}

func TestReconcileWritesAgainOnlyWhenLeaseExpires(t *testing.T) {
	objects := newNodeObjects(t)
	reconciler, env := objects.newReconciler(t)
	reconcileNode(t, reconciler, objects)
	objects.storeAppliedStatus(t, env)

	env.Clock.Step(30 * time.Second)
	result := reconcileNode(t, reconciler, objects)
	controllertest.ExpectEqual(t, "RequeueAfter", 10*time.Second, result.RequeueAfter)
	controllertest.ExpectEqual(t, "write count before expiry", 1, len(env.AppliedStatuses))

	env.Clock.Step(result.RequeueAfter)
	reconcileNode(t, reconciler, objects)
	ready := meta.FindStatusCondition(env.AppliedStatuses[1].Conditions, v1alpha1.ConditionReady)
	controllertest.ExpectEqual(t, "reason after expiry", v1alpha1.ReasonAgentSilent, ready.Reason)
}

func TestReconcileDefersOnlyTenantsWhileThrottled(t *testing.T) {
	objects := newNodeObjects(t)
	objects.addTenant(t, "tenant", grant.Grant{VRAM: size.Gi})
	reconciler, env := objects.newReconciler(t)
	for range podEventBurst + 1 {
		reconciler.throttle.recordPodEvent(env.Clock.Now())
	}

	reconcileNode(t, reconciler, objects)
	controllertest.ExpectEqual(t, "write count after a change of conditions", 1, len(env.AppliedStatuses))

	// Store the conditions without the tenants, so that only status.tenants is out of date.
	env.AppliedStatuses[0].Tenants = nil
	objects.storeAppliedStatus(t, env)
	result := reconcileNode(t, reconciler, objects)
	controllertest.ExpectEqual(t, "write count while throttled", 1, len(env.AppliedStatuses))
	controllertest.ExpectEqual(t, "RequeueAfter", time.Second, result.RequeueAfter)

	env.Clock.Step(result.RequeueAfter)
	reconcileNode(t, reconciler, objects)
	controllertest.ExpectEqual(t, "write count after the throttling", 2, len(env.AppliedStatuses))
}

func TestReconcileWaitsForFirstReportOfNewCard(t *testing.T) {
	objects := newNodeObjects(t)
	objects.card.CreationTimestamp = controllertest.NewTime(0)
	objects.card.Status = v1alpha1.GPUCardStatus{}
	reconciler, env := objects.newReconciler(t)

	result := reconcileNode(t, reconciler, objects)
	controllertest.ExpectEqual(t, "write count before the timeout", 0, len(env.AppliedStatuses))
	controllertest.ExpectEqual(t, "RequeueAfter", batchPeriod, result.RequeueAfter)

	env.Clock.Step(firstReportTimeout)
	reconcileNode(t, reconciler, objects)
	ready := meta.FindStatusCondition(env.AppliedStatuses[0].Conditions, v1alpha1.ConditionReady)
	controllertest.ExpectEqual(t, "reason after the timeout", v1alpha1.ReasonUnreported, ready.Reason)
}

func TestHandleCardChangeEnqueuesNodeOfDeletedCard(t *testing.T) {
	queue := &controllertest.RecordingQueue{}
	handleCardChange(newNodeObjects(t).card, nil, queue)
	controllertest.ExpectEqual(t, "delays", []time.Duration{batchPeriod}, queue.Delays)
}
