package scaleup

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims;persistentvolumes,verbs=list;watch
// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=list;watch

// computePlan returns the plan for pools, and how it leaves the existing nodes. Unless a placeholder is bound or a pod
// is pending, it does not build the cluster state.
func (r *Reconciler) computePlan(
	ctx context.Context, objects *simulate.Objects, pools []*poolRequests, now time.Time,
) (nodeplan.Plan, nodeUse, error) {
	demands, err := r.applyVolumes(ctx, nodeplan.ListDemands(objects))
	if err != nil {
		return nodeplan.Plan{}, nodeUse{}, err
	}
	hasStartedNodes := slices.ContainsFunc(pools, func(requests *poolRequests) bool { return len(requests.onStartedNodes) > 0 })
	if len(pools) == 0 || (len(demands) == 0 && !hasStartedNodes) {
		return nodeplan.Plan{}, nodeUse{}, nil
	}
	var daemonSets appsv1.DaemonSetList
	if err := r.cluster.List(ctx, &daemonSets); err != nil {
		return nodeplan.Plan{}, nodeUse{}, err
	}

	input := nodeplan.Input{
		Cluster:    simulate.NewCluster(*objects),
		Pods:       objects.Pods,
		DaemonSets: daemonSets.Items,
		Demands:    demands,
		Now:        now,
	}
	use := newNodeUse(input.Cluster.ListGPUNodes())
	for _, requests := range pools {
		input.Pools = append(input.Pools, requests.pool)
	}
	plan := nodeplan.Compute(input)
	use.addResults(plan.Results)
	return plan, use, nil
}

// applyVolumes restricts each pod of demands to the nodes that can access its bound volumes. It drops a demand with a
// pod whose claim does not exist, which no node helps.
func (r *Reconciler) applyVolumes(ctx context.Context, demands []nodeplan.Demand) ([]nodeplan.Demand, error) {
	var kept []nodeplan.Demand
	for _, demand := range demands {
		err := r.restrictToVolumes(ctx, demand.Pods)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		kept = append(kept, demand)
	}
	return kept, nil
}

// restrictToVolumes replaces each element of pods that has bound volumes with a copy that has their node affinity.
func (r *Reconciler) restrictToVolumes(ctx context.Context, pods []*corev1.Pod) error {
	for index, pod := range pods {
		volumes := map[string]*corev1.PersistentVolume{}
		for _, claimName := range podadmission.ListClaimNames(&pod.Spec) {
			var claim corev1.PersistentVolumeClaim
			if err := r.cluster.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: claimName}, &claim); err != nil {
				return err
			}
			if claim.Spec.VolumeName == "" {
				continue
			}
			volumes[claimName] = &corev1.PersistentVolume{}
			if err := r.cluster.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, volumes[claimName]); err != nil {
				return err
			}
		}
		if len(volumes) > 0 {
			pods[index] = pod.DeepCopy()
			if err := (podadmission.Inputs{BoundVolumes: volumes}).Apply(pods[index]); err != nil {
				return err
			}
		}
	}
	return nil
}
