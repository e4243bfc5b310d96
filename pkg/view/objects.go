package view

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// ReadSchedulingObjects returns every object in the cluster that the placement of a pod depends on.
func (r *Reader) ReadSchedulingObjects(ctx context.Context) (simulate.Objects, error) {
	var objects simulate.Objects
	// The group has no context, because client-go logs the requests that a failure would cancel.
	var group errgroup.Group
	r.startCapacityReads(ctx, &group, nil, &objects)
	r.startPlacementReads(ctx, &group, &objects)
	if err := group.Wait(); err != nil {
		return simulate.Objects{}, err
	}
	return objects, nil
}

// startPlacementReads is startCapacityReads for the further objects that the placement of a pod depends on.
func (r *Reader) startPlacementReads(ctx context.Context, group *errgroup.Group, objects *simulate.Objects) {
	group.Go(func() (err error) {
		quotas := r.clients.Kubernetes.CoreV1().ResourceQuotas(metav1.NamespaceAll)
		objects.ResourceQuotas, err = r.listWatchable[corev1.ResourceQuota](ctx, "resourcequotas", "", quotas)
		return err
	})
	group.Go(func() (err error) {
		objects.WorkingSets, err = r.listWorkingSets(ctx, metav1.NamespaceAll)
		return err
	})
	group.Go(func() (err error) {
		objects.Namespaces, err = r.listRightSizedNamespaces(ctx)
		return err
	})
}

// readCapacityObjects returns the objects that determine the allocated and usable VRAM of the named nodes, or of all
// nodes if nodeNames is empty. The result can include other nodes.
func (r *Reader) readCapacityObjects(ctx context.Context, nodeNames []string) (simulate.Objects, error) {
	var objects simulate.Objects
	var group errgroup.Group
	r.startCapacityReads(ctx, &group, nodeNames, &objects)
	if err := group.Wait(); err != nil {
		return simulate.Objects{}, err
	}
	if !objects.HasReservations() {
		return objects, nil
	}
	// Restoring a reservation places its pods, which depends on the whole cluster.
	if len(nodeNames) > 0 {
		return r.ReadSchedulingObjects(ctx)
	}
	r.startPlacementReads(ctx, &group, &objects)
	if err := group.Wait(); err != nil {
		return simulate.Objects{}, err
	}
	return objects, nil
}

// startCapacityReads starts one goroutine in group for each kind of object. Each writes its own fields of objects.
func (r *Reader) startCapacityReads(ctx context.Context, group *errgroup.Group, nodeNames []string, objects *simulate.Objects) {
	group.Go(func() (err error) {
		objects.Cards, err = r.listCards(ctx, nodeNames)
		return err
	})
	group.Go(func() (err error) {
		objects.Pods, err = r.listActivePods(ctx, nodeNames)
		return err
	})
	group.Go(func() (err error) {
		selectors := newFieldSelectors(metav1.ObjectNameField, nodeNames)
		objects.Nodes, err = r.listWatchable[corev1.Node](ctx, "nodes", "", r.clients.Kubernetes.CoreV1().Nodes(), selectors...)
		return err
	})
	r.startSharedReads(ctx, group, objects)
}

// startSharedReads is the part of startCapacityReads that reads the objects that belong to no node.
func (r *Reader) startSharedReads(ctx context.Context, group *errgroup.Group, objects *simulate.Objects) {
	berthClient := r.clients.Berth.BerthV1alpha1()
	group.Go(func() (err error) {
		objects.Policies, err = r.listWatchable[v1alpha1.GPUPolicy](ctx, "gpupolicies", "", berthClient.GPUPolicies())
		return err
	})
	group.Go(func() (err error) {
		objects.Repacks, err = r.listWatchable[v1alpha1.GPURepack](ctx, "gpurepacks", "", berthClient.GPURepacks())
		return err
	})
	group.Go(func() (err error) {
		classes := r.clients.Kubernetes.SchedulingV1().PriorityClasses()
		objects.PriorityClasses, err = r.listWatchable[schedulingv1.PriorityClass](ctx, "priorityclasses", "", classes)
		return err
	})
	group.Go(func() (err error) {
		objects.Workloads, err = r.listKueueWorkloads(ctx, metav1.NamespaceAll)
		if err != nil {
			return err
		}
		return r.resolveWorkloads(ctx, objects)
	})
}

// listActivePods returns the unfinished pods that are on the named nodes or not bound, or all if nodeNames is empty.
func (r *Reader) listActivePods(ctx context.Context, nodeNames []string) ([]corev1.Pod, error) {
	if len(nodeNames) > 0 {
		// Capacity on these nodes may be reserved for pods that have no node yet.
		nodeNames = append(slices.Clone(nodeNames), "")
	}
	return r.listPodsOnNodes(ctx, nodeNames,
		fields.OneTermNotEqualSelector(podPhaseField, string(corev1.PodSucceeded)),
		fields.OneTermNotEqualSelector(podPhaseField, string(corev1.PodFailed)))
}
