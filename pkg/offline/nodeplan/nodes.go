package nodeplan

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// plannedPool is a Pool with its planned nodes.
type plannedPool struct {
	*Pool
	// emptyNodeName names a node of the template that is not part of the plan. It shows what a new node would fit.
	emptyNodeName string
	nodeNames     []string
	// expectedCount is the number of nodes that are starting or have been requested.
	expectedCount int
	// replicasPerNode caches the results of countReplicasPerNode.
	replicasPerNode map[request.Signature]int
}

func (p *packer) newPlannedPool(pool *Pool) *plannedPool {
	planned := &plannedPool{
		Pool:            pool,
		emptyNodeName:   "new." + pool.Object.Name,
		expectedCount:   max(pool.RequestedCount, pool.CountStartingNodes()),
		replicasPerNode: map[request.Signature]int{},
	}
	p.addNode(planned, planned.emptyNodeName)
	return planned
}

// buildDaemons returns one item for the pod template of each DaemonSet that could create pods.
func (p *packer) buildDaemons(daemonSets []appsv1.DaemonSet) []*item {
	var daemons []*item
	for index := range daemonSets {
		daemonSet := &daemonSets[index]
		template := daemonSet.Spec.Template.DeepCopy()
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace = daemonSet.Namespace
		pod.Name = daemonSet.Name
		if daemonSet.DeletionTimestamp != nil || (podadmission.Inputs{}).Apply(pod) != nil {
			continue
		}
		if daemon, err := p.newItem(pod); err == nil {
			// A DaemonSet has one pod on a node in any case.
			daemon.replicaKey = ""
			daemons = append(daemons, daemon)
		}
	}
	return daemons
}

// setNodeCount adds or removes nodes at the end of the pool's list. The removed nodes must have no placed items.
func (p *packer) setNodeCount(pool *plannedPool, nodeCount int) {
	for len(pool.nodeNames) < nodeCount {
		// The padding makes the order of the names, which breaks ties between nodes, equal that of the list.
		nodeName := fmt.Sprintf("%s.%05d", pool.emptyNodeName, len(pool.nodeNames))
		p.addNode(pool, nodeName)
		pool.nodeNames = append(pool.nodeNames, nodeName)
		p.poolsByNodeName[nodeName] = pool
	}
	for _, nodeName := range pool.nodeNames[nodeCount:] {
		p.removeNode(nodeName)
		delete(p.poolsByNodeName, nodeName)
	}
	pool.nodeNames = pool.nodeNames[:nodeCount]
}

// addNode adds a node of the pool's template to the cluster, with the DaemonSets' pods that would run on it.
func (p *packer) addNode(pool *plannedPool, nodeName string) {
	node := pool.template.WithName(nodeName)
	p.state.SetNode(node.ToNodeObject())
	cards := fleet.NewGPUCards([]fleet.Node{node})
	for index := range cards {
		p.state.SetCard(&cards[index])
	}
	for _, daemon := range p.daemons {
		replica := *daemon
		p.placeOnNode(&replica, nodeName)
	}
}

func (p *packer) removeNode(nodeName string) {
	node := p.state.Node(nodeName)
	for _, daemon := range node.Allocations {
		p.state.ReleaseAllocation(daemon.PodUID, state.Assumed)
	}
	for index := range node.Cards {
		p.state.RemoveCard(node.Cards[index].Name)
	}
	p.state.RemoveNode(nodeName)
}
