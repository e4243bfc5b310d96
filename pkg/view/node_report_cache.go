package view

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/pkg/view/watchcache"
)

// nodeReportCache has the allocation state of a watching Reader, and the last report on each node.
type nodeReportCache struct {
	mutex             sync.Mutex
	cluster           *simulate.IncrementalCluster
	reportsBySnapshot map[*state.NodeSnapshot]Node
}

// readCardsIncrementally is ReadCards for all cards and a watching Reader. It computes only the reports on the nodes
// whose objects have changed, or that have or had a reservation.
func (r *Reader) readCardsIncrementally(ctx context.Context) ([]Node, error) {
	var shared simulate.Objects
	var objectsByNode map[string]simulate.NodeObjects
	var group errgroup.Group
	r.startSharedReads(ctx, &group, &shared)
	group.Go(func() (err error) {
		objectsByNode, err = r.readObjectsByNode(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}

	shared.Pods = copyItems(objectsByNode[""].Pods)
	delete(objectsByNode, "")
	if shared.HasReservations() {
		r.startPlacementReads(ctx, &group, &shared)
		if err := group.Wait(); err != nil {
			return nil, err
		}
	}
	return r.nodeReports.update(shared, objectsByNode), nil
}

// readObjectsByNode returns the cached Nodes, cards and unfinished pods by node name. That of an unbound pod is empty.
func (r *Reader) readObjectsByNode(ctx context.Context) (map[string]simulate.NodeObjects, error) {
	var nodes []*corev1.Node
	var cards []*v1alpha1.GPUCard
	var pods []*corev1.Pod
	var group errgroup.Group
	coreClient := r.clients.Kubernetes.CoreV1()
	group.Go(func() (err error) {
		nodes, err = r.listCached[corev1.Node](ctx, watchcache.Key{Resource: "nodes"}, newSource(coreClient.Nodes()))
		return err
	})
	group.Go(func() (err error) {
		source := newSource(r.clients.Berth.BerthV1alpha1().GPUCards())
		cards, err = r.listCached[v1alpha1.GPUCard](ctx, watchcache.Key{Resource: "gpucards"}, source)
		return err
	})
	group.Go(func() (err error) {
		pods, err = r.listCached[corev1.Pod](ctx, watchcache.Key{Resource: "pods"}, newSource(coreClient.Pods(metav1.NamespaceAll)))
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}

	objectsByNode := make(map[string]simulate.NodeObjects, len(nodes))
	for _, node := range nodes {
		objectsByNode[node.Name] = simulate.NodeObjects{Node: node}
	}
	for _, card := range cards {
		objects := objectsByNode[card.Spec.NodeName]
		objects.Cards = append(objects.Cards, card)
		objectsByNode[card.Spec.NodeName] = objects
	}
	for _, pod := range pods {
		if !state.IsFinished(pod) {
			objects := objectsByNode[pod.Spec.NodeName]
			objects.Pods = append(objects.Pods, pod)
			objectsByNode[pod.Spec.NodeName] = objects
		}
	}
	return objectsByNode, nil
}

// update returns the reports on the nodes that have a card or a tenant, sorted by name.
func (c *nodeReportCache) update(shared simulate.Objects, objectsByNode map[string]simulate.NodeObjects) []Node {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var reports []Node
	reportsBySnapshot := make(map[*state.NodeSnapshot]Node, len(c.reportsBySnapshot))
	for _, snapshot := range c.cluster.ListGPUNodes(shared, objectsByNode) {
		report, isCached := c.reportsBySnapshot[snapshot]
		if !isCached {
			objects := objectsByNode[snapshot.Name]
			report = newReportBuilder(objects.Cards, objects.Pods).buildNode(snapshot, CardQuery{})
		}
		reportsBySnapshot[snapshot] = report
		reports = append(reports, report)
	}
	c.reportsBySnapshot = reportsBySnapshot
	return reports
}
