package throttleeviction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// throttleRecord identifies the deadline-bound workloads that ran on a card while its clock was last throttled.
type throttleRecord struct {
	throttledAt time.Time
	namespaces  sets.Set[string]
	workloads   sets.Set[string]

	// tenantUIDs have been the card's tenants since tenantsChangedAt.
	tenantUIDs       sets.Set[types.UID]
	tenantsChangedAt time.Time
}

func newThrottleRecord(tenants []tenant, now time.Time) *throttleRecord {
	record := &throttleRecord{throttledAt: now, namespaces: sets.New[string](), workloads: sets.New[string]()}
	for _, throttled := range tenants {
		if throttled.allocation.DeadlineBound {
			record.namespaces.Insert(throttled.pod.Namespace)
			record.workloads.Insert(workload.GetKey(throttled.pod))
		}
	}
	return record
}

// observeTenants records the current tenants, and returns how long the set of tenants has been unchanged.
func (t *throttleRecord) observeTenants(tenants []tenant, now time.Time) time.Duration {
	uids := sets.New[types.UID]()
	for _, current := range tenants {
		uids.Insert(current.pod.UID)
	}
	if !uids.Equal(t.tenantUIDs) {
		t.tenantUIDs = uids
		t.tenantsChangedAt = now
	}
	return now.Sub(t.tenantsChangedAt)
}

// evictForRestartedPod evicts a tenant whose excess power keeps a restarted deadline-bound pod off the card. It acts
// only on a measurement that was taken with no deadline-bound tenant, which therefore cannot include that pod's power.
func (r *Reconciler) evictForRestartedPod(
	ctx context.Context, card *v1alpha1.GPUCard, nodePods []corev1.Pod, record *throttleRecord,
) error {
	tenants := listTenants(card, nodePods)
	unchangedDuration := record.observeTenants(tenants, r.clock.Now())
	violator := findSoleViolator(tenants)
	isMeasurementConclusive := unchangedDuration >= minMeasurementDuration &&
		!slices.ContainsFunc(tenants, isDeadlineBound)
	if violator == nil || !isMeasurementConclusive {
		return nil
	}
	restartedPods, err := r.listRestartedPods(ctx, record)
	if err != nil {
		return err
	}
	if len(restartedPods) == 0 {
		return nil
	}
	objects, err := r.loadSimulationObjects(ctx, card, nodePods)
	if err != nil {
		return err
	}
	blockedIndex := slices.IndexFunc(restartedPods, func(pod *corev1.Pod) bool {
		return isBlockedOnlyBy(objects, pod, violator.pod.UID)
	})
	if blockedIndex < 0 {
		return nil
	}

	violation := describeViolation(violator)
	r.recorder.Eventf(restartedPods[blockedIndex], nil, corev1.EventTypeWarning, eventBlockedByExcessPower, "Observe",
		"The pod cannot return to card %s, because %s", card.Name, violation)
	message := fmt.Sprintf("%s, which keeps a restarted deadline-bound pod off card %s", violation, card.Name)
	err = r.evictAndExclude(ctx, card, violator.pod, message)
	if errors.Is(err, eviction.ErrRetryLater) {
		return nil
	}
	return err
}

// loadSimulationObjects returns a cluster that consists of card alone, with its node and that node's pods.
func (r *Reconciler) loadSimulationObjects(
	ctx context.Context, card *v1alpha1.GPUCard, nodePods []corev1.Pod,
) (simulate.Objects, error) {
	var policies v1alpha1.GPUPolicyList
	if err := r.apiReader.List(ctx, &policies); err != nil {
		return simulate.Objects{}, fmt.Errorf("listing GPUPolicies: %w", err)
	}
	var nodes corev1.NodeList
	if err := r.apiReader.List(ctx, &nodes, client.MatchingFields{metav1.ObjectNameField: card.Spec.NodeName}); err != nil {
		return simulate.Objects{}, fmt.Errorf("reading node %q: %w", card.Spec.NodeName, err)
	}
	return simulate.Objects{Policies: policies.Items, Cards: []v1alpha1.GPUCard{*card}, Nodes: nodes.Items, Pods: nodePods}, nil
}

// listRestartedPods returns the unschedulable pods of the record's workloads.
func (r *Reconciler) listRestartedPods(ctx context.Context, record *throttleRecord) ([]*corev1.Pod, error) {
	var restartedPods []*corev1.Pod
	for _, namespace := range sets.List(record.namespaces) {
		var unbound corev1.PodList
		if err := r.apiReader.List(ctx, &unbound, client.InNamespace(namespace), kube.MatchNodeName("")); err != nil {
			return nil, fmt.Errorf("listing the unbound pods of namespace %q: %w", namespace, err)
		}
		for index := range unbound.Items {
			pod := &unbound.Items[index]
			if record.workloads.Has(workload.GetKey(pod)) && isUnschedulable(pod) {
				restartedPods = append(restartedPods, pod)
			}
		}
	}
	return restartedPods, nil
}

func isUnschedulable(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && state.FindUnschedulableCondition(pod) != nil
}

// isBlockedOnlyBy reports whether pod is deadline-bound, does not fit now, and fits once the tenant with violatorUID is
// deleted.
func isBlockedOnlyBy(objects simulate.Objects, pod *corev1.Pod, violatorUID types.UID) bool {
	podRequest, err := request.Parse(pod)
	if err != nil || podRequest == nil || !podRequest.Flags.DeadlineBound {
		return false
	}
	cluster := simulate.NewCluster(objects)
	podRequest = cluster.ComputeEffectiveRequest(pod, podRequest)
	fitsNow := cluster.SchedulePod(pod, podRequest) != nil
	if fitsNow {
		return false
	}
	cluster.RemovePod(violatorUID)
	return cluster.SchedulePod(pod, podRequest) != nil
}
