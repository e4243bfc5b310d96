package plan

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/offline/manifest"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// maxBacklogReplicas bounds the time and the memory of counting the nodes for the manifests' replicas.
const maxBacklogReplicas = 20_000

// computeNodeNeeds continues simulation with the controller's planner, and without the pools' maximum sizes.
func (o *Options) computeNodeNeeds(ctx context.Context, simulation *simulate.Simulation, manifests *manifest.Set) (*NodeNeeds, error) {
	poolObjects, err := o.selectPools(ctx, manifests.NodePools)
	if err != nil {
		return nil, err
	}
	daemonSets, err := o.listDaemonSets(ctx, manifests.Workloads)
	if err != nil {
		return nil, err
	}
	demands, demandNames, err := listBacklog(simulation)
	if err != nil {
		return nil, err
	}

	objects := &simulation.Objects
	input := nodeplan.Input{Cluster: simulation.Cluster, Pods: objects.Pods, DaemonSets: daemonSets, Demands: demands, Now: time.Now()}
	for _, object := range poolObjects {
		pool, err := nodeplan.NewPool(object, objects.Nodes, objects.Cards, input.Now)
		if err != nil {
			return nil, fmt.Errorf("GPUNodePool %s: %w", object.Name, err)
		}
		pool.MaxPlannedCount = math.MaxInt
		input.Pools = append(input.Pools, pool)
	}
	return newNodeNeeds(input.Pools, nodeplan.Compute(input), demandNames), nil
}

// selectPools returns the pools that --pool names, or else manifestPools, sorted by name. A pool of the manifests
// replaces one of the cluster.
func (o *Options) selectPools(ctx context.Context, manifestPools []v1alpha1.GPUNodePool) ([]*v1alpha1.GPUNodePool, error) {
	known := manifestPools
	if o.reader != nil && len(o.PoolNames) > 0 {
		clusterPools, err := o.reader.ListNodePools(ctx)
		if err != nil {
			return nil, err
		}
		known = slices.Concat(clusterPools, manifestPools)
	}
	poolsByName := map[string]*v1alpha1.GPUNodePool{}
	for index := range known {
		poolsByName[known[index].Name] = &known[index]
	}
	knownNames := slices.Sorted(maps.Keys(poolsByName))
	selectedNames := knownNames
	if len(o.PoolNames) > 0 {
		selectedNames = sets.List(sets.New(o.PoolNames...))
	}

	var selected []*v1alpha1.GPUNodePool
	for _, name := range selectedNames {
		switch {
		case len(knownNames) == 0:
			return nil, fmt.Errorf("--pool %q: there is no GPUNodePool; pass the manifest of one with -f", name)
		case poolsByName[name] == nil:
			return nil, fmt.Errorf("--pool %q: there is no such GPUNodePool; the pools are %s", name, strings.Join(knownNames, ", "))
		}
		selected = append(selected, poolsByName[name])
	}
	return selected, nil
}

// listDaemonSets returns the DaemonSets among workloads, and those of the cluster that they do not replace.
func (o *Options) listDaemonSets(ctx context.Context, workloads []simulate.Workload) ([]appsv1.DaemonSet, error) {
	var daemonSets []appsv1.DaemonSet
	if o.reader != nil {
		var err error
		if daemonSets, err = o.reader.ListDaemonSets(ctx); err != nil {
			return nil, err
		}
	}
	for _, planned := range workloads {
		if planned.Replicas != simulate.EveryNode {
			continue
		}
		identity := workload.ResolveIdentity(planned.Pod)
		daemonSets = slices.DeleteFunc(daemonSets, func(existing appsv1.DaemonSet) bool {
			return existing.Namespace == identity.Namespace && existing.Name == identity.Name
		})
		template := corev1.PodTemplateSpec{ObjectMeta: planned.Pod.ObjectMeta, Spec: planned.Pod.Spec}
		daemonSets = append(daemonSets, appsv1.DaemonSet{
			Namespace: identity.Namespace,
			Name:      identity.Name,
			Spec:      appsv1.DaemonSetSpec{Template: template},
		})
	}
	return daemonSets, nil
}

// listBacklog returns what waits for cards in the cluster, and the unplaced replicas that request cards and that the
// ResourceQuotas admit. It also returns the name of each demand.
func listBacklog(simulation *simulate.Simulation) (demands []nodeplan.Demand, names []string, err error) {
	demands = nodeplan.ListDemands(&simulation.Objects)
	for _, demand := range demands {
		if demand.Workload != nil {
			names = append(names, "workload/"+demand.Workload.Name)
			continue
		}
		names = append(names, workload.ResolveIdentity(demand.Pods[0]).FormatKindAndName())
	}

	replicaCount := 0
	for _, replicas := range simulation.Unplaced {
		// An invalid request is never among the unplaced replicas.
		if podRequest, _ := request.Parse(replicas.Template); podRequest == nil {
			continue
		}
		for range replicas.Count {
			if !simulation.AdmitReplica(replicas.Template) {
				break
			}
			if replicaCount++; replicaCount > maxBacklogReplicas {
				return nil, nil, fmt.Errorf("nodes can be counted for %d unschedulable replicas at most", maxBacklogReplicas)
			}
			demands = append(demands, nodeplan.Demand{Pods: []*corev1.Pod{replicas.Template}})
			names = append(names, replicas.Name)
		}
	}
	return demands, names, nil
}
