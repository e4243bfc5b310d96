// Package cardstatus writes the controller's part of each GPUCard's status: the tenants, the free capacity, and the
// conditions Ready, Quarantined and FullyBudgeted. The agent writes the rest.
package cardstatus

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/leasetracker"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpucards;gpupolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=berth.sh,resources=gpucards/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=pods;nodes,verbs=get;list;watch
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;list;watch,namespace=berth-system

// fieldManager is stored in managedFields. Under another name, the fields that it owns would never be removed.
const fieldManager = "berth-controller"

// firstReportTimeout is how long a new card gets no status while its agent has reported none.
const firstReportTimeout = 10 * time.Second

// Reconciler reconciles all cards of a node together, since allocation state is computed per node. The name in a
// request is that of the node.
type Reconciler struct {
	client         client.Client
	writer         kube.CardWriter
	pods           *podcache.Cache
	clock          clock.PassiveClock
	leaseNamespace string
	leases         *leasetracker.Tracker
	throttle       *writeThrottle
	// hasResourceSliceAPI is false on a cluster that has the DRA API disabled.
	hasResourceSliceAPI bool
}

// nodeState contains the inputs for the status of one node's cards.
type nodeState struct {
	cards          []v1alpha1.GPUCard
	snapshot       *state.NodeSnapshot
	allocatable    corev1.ResourceList
	resourceSlices []resourcev1.ResourceSlice
	lease          leasetracker.Observation
}

// NewReconciler returns a Reconciler. cachedClient must index GPUCards by node. leaseNamespace contains the agents'
// Leases.
func NewReconciler(
	cachedClient client.Client, pods *podcache.Cache, clock clock.PassiveClock, leaseNamespace string,
) *Reconciler {
	return &Reconciler{
		client:         cachedClient,
		writer:         kube.CardWriter{Client: cachedClient, FieldManager: fieldManager},
		pods:           pods,
		clock:          clock,
		leaseNamespace: leaseNamespace,
		leases:         leasetracker.New(),
		throttle:       newWriteThrottle(),
	}
}

// Reconcile writes the status of each card of a node that is out of date.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	node, err := r.loadNodeState(ctx, request.Name)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("reading the state of node %q: %w", request.Name, err)
	}
	now := r.clock.Now()
	// The expiry of a Lease causes no watch event.
	requeueAfter := max(0, node.lease.ExpiresAt.Sub(now))
	isDeferred := r.throttle.deferWrites(request.Name, now)

	var errs []error
	for index := range node.cards {
		card := &node.cards[index]
		if awaitsFirstReport(card, now) {
			requeueAfter = batchPeriod
			continue
		}
		current := extractOwnedStatus(card)
		desired := computeStatus(ctx, card, current.Conditions, node, now)
		// A change of conditions is never deferred.
		if isDeferred && equality.Semantic.DeepEqual(current.Conditions, desired.Conditions) {
			requeueAfter = batchPeriod
			continue
		}
		if !equality.Semantic.DeepEqual(current, desired) {
			errs = append(errs, client.IgnoreNotFound(r.writer.ApplyStatus(ctx, card.Name, desired)))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return reconcile.Result{}, err
	}
	if len(node.cards) == 0 {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: requeueAfter}, nil
}

// awaitsFirstReport reports whether the agent has just created card, and has yet to write its status. A card without
// conditions is not Ready, and a status that said so would be replaced within moments.
func awaitsFirstReport(card *v1alpha1.GPUCard, now time.Time) bool {
	return len(card.Status.Conditions) == 0 && now.Sub(card.CreationTimestamp.Time).Abs() < firstReportTimeout
}

// loadNodeState reads the caches and observes the agent's Lease. The Node and the Lease need not exist.
func (r *Reconciler) loadNodeState(ctx context.Context, nodeName string) (*nodeState, error) {
	var (
		cards          v1alpha1.GPUCardList
		policies       v1alpha1.GPUPolicyList
		resourceSlices resourcev1.ResourceSliceList
		node           corev1.Node
		lease          coordinationv1.Lease
	)
	leaseKey := client.ObjectKey{Namespace: r.leaseNamespace, Name: objectname.ForAgentLease(nodeName)}
	err := errors.Join(
		r.client.List(ctx, &cards, kube.MatchNodeName(nodeName), client.UnsafeDisableDeepCopy),
		r.client.List(ctx, &policies, client.UnsafeDisableDeepCopy),
		client.IgnoreNotFound(r.client.Get(ctx, client.ObjectKey{Name: nodeName}, &node)),
		client.IgnoreNotFound(r.client.Get(ctx, leaseKey, &lease)),
	)
	if err != nil {
		return nil, err
	}
	if r.hasResourceSliceAPI {
		if err := r.client.List(ctx, &resourceSlices, kube.MatchNodeName(nodeName), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	observation, _ := r.leases.ObserveLease(nodeName, lease.Spec, r.clock.Now())
	pods := podcache.ToCorePods(r.pods.ListOnNode(nodeName))
	return &nodeState{
		cards:          cards.Items,
		snapshot:       state.NewFromObjects(policies.Items, cards.Items, pods).Node(nodeName),
		allocatable:    node.Status.Allocatable,
		resourceSlices: resourceSlices.Items,
		lease:          observation,
	}, nil
}

// extractOwnedStatus returns the part of a card's status that this reconciler owns.
func extractOwnedStatus(card *v1alpha1.GPUCard) v1alpha1.GPUCardStatus {
	status := v1alpha1.GPUCardStatus{Tenants: card.Status.Tenants, Totals: card.Status.Totals, MIG: card.Status.MIG}
	ownedTypes := []string{v1alpha1.ConditionFullyBudgeted, v1alpha1.ConditionQuarantined, v1alpha1.ConditionReady}
	for _, conditionType := range ownedTypes {
		if condition := meta.FindStatusCondition(card.Status.Conditions, conditionType); condition != nil {
			status.Conditions = append(status.Conditions, *condition)
		}
	}
	return status
}

// computeStatus returns the desired status of card. A condition whose status is the same as in oldConditions keeps its
// transition time.
func computeStatus(
	ctx context.Context, card *v1alpha1.GPUCard, oldConditions []metav1.Condition, node *nodeState, now time.Time,
) v1alpha1.GPUCardStatus {
	status := buildAllocationStatus(node.snapshot.FindCard(card.Name))
	status.Conditions = append(status.Conditions, oldConditions...)
	setCondition(&status, computeFullyBudgetedCondition(card.Status.Usage), now)
	setCondition(&status, computeQuarantinedCondition(card), now)

	ready := computeReadyCondition(card, node, now)
	ready.ObservedGeneration = card.Generation
	isReadinessChanged := setCondition(&status, ready, now)
	if isReadinessChanged {
		log.FromContext(ctx).V(1).Info("Readiness changed", "card", card.Name, "ready", ready.Status, "reason", ready.Reason)
	}
	return status
}

func setCondition(status *v1alpha1.GPUCardStatus, condition metav1.Condition, now time.Time) (isChanged bool) {
	condition.LastTransitionTime = metav1.NewTime(now)
	return meta.SetStatusCondition(&status.Conditions, condition)
}
