// Package preference finds the nodes that kube-scheduler's NodeAffinity and PodTopologySpread plugins would score
// highest for a pod, without running those plugins on every node. The scheduler selects its shortlist among those nodes.
//
// The package does not combine scores. It selects a node only if no feasible node is better in any one of the pod's
// preferences, so the result is exact for any weights. If there is no such node, the scheduler scores every node.
package preference

import (
	"encoding/json"
	"fmt"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// maxCachedKeys is the number of distinct affinities, of label keys and of spread constraints whose results are kept.
// The replicas of a workload share all three.
const maxCachedKeys = 32

// Ranker ranks nodes for one pod after another. It recomputes a node's values only if the node or its pods have changed.
// It is not safe for concurrent use.
type Ranker struct {
	nodes          nodeList
	affinityCaches *simplelru.LRU[string, *nodeValues[int32]]
	labelCaches    *simplelru.LRU[string, *nodeValues[labelValue]]
	domainCaches   *simplelru.LRU[string, *domainCache]
}

// NewRanker returns a Ranker whose caches are empty.
func NewRanker() *Ranker {
	// NewLRU fails only for a size below 1.
	affinityCaches, _ := simplelru.NewLRU[string, *nodeValues[int32]](maxCachedKeys, nil)
	labelCaches, _ := simplelru.NewLRU[string, *nodeValues[labelValue]](maxCachedKeys, nil)
	domainCaches, _ := simplelru.NewLRU[string, *domainCache](maxCachedKeys, nil)
	return &Ranker{
		nodes:          nodeList{indexByName: map[string]int{}},
		affinityCaches: affinityCaches,
		labelCaches:    labelCaches,
		domainCaches:   domainCaches,
	}
}

// RankNodes ranks nodeInfos, which must be all nodes of the framework's snapshot, by the preferred node affinity and the
// topology spread constraints of pod. The result is valid until the next call.
func (r *Ranker) RankNodes(pod *corev1.Pod, nodeInfos []fwk.NodeInfo) (*Ranking, error) {
	r.nodes.update(nodeInfos)
	ranking := &Ranking{nodes: &r.nodes, isExcluded: make([]bool, len(nodeInfos))}
	if err := r.rankByAffinity(ranking, pod); err != nil {
		return nil, fmt.Errorf("ranking nodes by preferred affinity: %w", err)
	}
	for index := range pod.Spec.TopologySpreadConstraints {
		if err := r.rankBySpread(ranking, pod, &pod.Spec.TopologySpreadConstraints[index]); err != nil {
			return nil, fmt.Errorf("ranking nodes by topology spread constraint %d: %w", index, err)
		}
	}
	return ranking, nil
}

// getOrCreate returns the value that caches has for the JSON encoding of key. It adds a zero value if there is none.
func getOrCreate[T any](caches *simplelru.LRU[string, *T], key any) (*T, error) {
	encodedKey, err := json.Marshal(key)
	if err != nil {
		return nil, fmt.Errorf("encoding the cache key: %w", err)
	}
	value, found := caches.Get(string(encodedKey))
	if !found {
		value = new(T)
		caches.Add(string(encodedKey), value)
	}
	return value, nil
}

// nodeList is the node list of the framework's snapshot.
type nodeList struct {
	infos []fwk.NodeInfo
	// names and generations are indexed like infos. The framework never gives two states of any nodes one generation.
	names       []string
	generations []int64
	indexByName map[string]int
}

func (l *nodeList) update(nodeInfos []fwk.NodeInfo) {
	l.infos = nodeInfos
	if len(l.names) != len(nodeInfos) {
		l.names = make([]string, len(nodeInfos))
		l.generations = make([]int64, len(nodeInfos))
	}
	hasChangedOrder := len(l.indexByName) != len(nodeInfos)
	for index, nodeInfo := range nodeInfos {
		generation := nodeInfo.GetGeneration()
		if generation == l.generations[index] {
			continue
		}
		l.generations[index] = generation
		if name := nodeInfo.Node().Name; name != l.names[index] {
			l.names[index] = name
			hasChangedOrder = true
		}
	}
	if hasChangedOrder {
		clear(l.indexByName)
		for index, name := range l.names {
			l.indexByName[name] = index
		}
	}
}

// nodeValues has a value for each node of a nodeList.
type nodeValues[T any] struct {
	values []T
	// generations contains the generation of the node from which each value was computed.
	generations []int64
}

// update calls computeValue for each node that has changed since the last call.
func (v *nodeValues[T]) update(nodes *nodeList, computeValue func(nodeIndex int) T) {
	if len(v.values) != len(nodes.infos) {
		v.values = make([]T, len(nodes.infos))
		v.generations = make([]int64, len(nodes.infos))
	}
	for index, generation := range nodes.generations {
		if generation != v.generations[index] {
			v.generations[index] = generation
			v.values[index] = computeValue(index)
		}
	}
}
