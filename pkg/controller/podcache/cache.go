// Package podcache stores the cluster's bound pods in a compact form for berth-controller.
//
// Any pod may turn out to use a card, but the specs of all pods would need too much memory. The manager's pod informer
// therefore stores a summary, the type Pod. Reconcilers read pods from a Cache instead of the manager's client, and
// their pod event handlers receive a *Pod.
package podcache

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const (
	nodeIndex       = "node"
	workingSetIndex = "workingSet"
)

// Cache reads pods from the store of an informer that uses Transform.
type Cache struct {
	indexer cache.Indexer
}

// New adds the indexes that a Cache needs to indexer, and returns the Cache.
func New(indexer cache.Indexer) (*Cache, error) {
	err := indexer.AddIndexers(cache.Indexers{nodeIndex: indexByNode, workingSetIndex: indexByWorkingSet})
	if err != nil {
		return nil, fmt.Errorf("adding the pod indexes: %w", err)
	}
	return &Cache{indexer: indexer}, nil
}

// Get returns a bound pod, or nil if there is none with that name.
func (c *Cache) Get(name types.NamespacedName) *Pod {
	item, _, _ := c.indexer.GetByKey(name.String()) // An informer's store returns no error.
	pod, _ := item.(*Pod)
	return pod
}

// ListOnNode returns the pods that are bound to a node, in no particular order.
func (c *Cache) ListOnNode(nodeName string) []*Pod {
	return c.listByIndex(nodeIndex, nodeName)
}

// ListInWorkingSet returns the pods that have a container in a WorkingSet, in no particular order.
func (c *Cache) ListInWorkingSet(name types.NamespacedName) []*Pod {
	return c.listByIndex(workingSetIndex, name.String())
}

func (c *Cache) listByIndex(indexName, key string) []*Pod {
	items, _ := c.indexer.ByIndex(indexName, key) // The only error is an unknown index, and New has added both.
	pods := make([]*Pod, len(items))
	for index, item := range items {
		pods[index] = item.(*Pod)
	}
	return pods
}

// ToCorePods returns shallow copies of the pods' API objects.
func ToCorePods(pods []*Pod) []corev1.Pod {
	corePods := make([]corev1.Pod, len(pods))
	for index, pod := range pods {
		corePods[index] = *pod.Pod
	}
	return corePods
}

func indexByNode(object any) ([]string, error) {
	return []string{object.(*Pod).Spec.NodeName}, nil
}

func indexByWorkingSet(object any) ([]string, error) {
	pod := object.(*Pod)
	keys := make([]string, len(pod.Containers))
	for index := range pod.Containers {
		keys[index] = types.NamespacedName{Namespace: pod.Namespace, Name: pod.Containers[index].WorkingSetName}.String()
	}
	return keys, nil
}
