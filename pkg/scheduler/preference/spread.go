package preference

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// noDomain is the domain index of a node that lacks one of the topology keys.
const noDomain = -1

// spreadQuery contains everything that determines which pods a topology spread constraint counts, and in which domain.
// Its fields are exported because its JSON encoding is a cache key.
type spreadQuery struct {
	Namespace string
	// Selector is the constraint's label selector, with the pod's values for matchLabelKeys.
	Selector    *metav1.LabelSelector
	TopologyKey string
	// RequiredKeys lists the topology keys of all constraints of the pod that have the same whenUnsatisfiable.
	RequiredKeys []string
	// NodeSelector and Affinity are set only if the constraint's nodeAffinityPolicy is Honor.
	NodeSelector map[string]string
	Affinity     *corev1.NodeSelector
	// HonorsTaints is true if the constraint's nodeTaintsPolicy is Honor. Tolerations is set only then.
	HonorsTaints bool
	Tolerations  []corev1.Toleration
}

func newSpreadQuery(pod *corev1.Pod, constraint *corev1.TopologySpreadConstraint) spreadQuery {
	query := spreadQuery{Namespace: pod.Namespace, Selector: constraint.LabelSelector.DeepCopy(), TopologyKey: constraint.TopologyKey}
	for _, key := range constraint.MatchLabelKeys {
		if value, found := pod.Labels[key]; found && query.Selector != nil {
			requirement := metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}}
			query.Selector.MatchExpressions = append(query.Selector.MatchExpressions, requirement)
		}
	}
	for _, other := range pod.Spec.TopologySpreadConstraints {
		if other.WhenUnsatisfiable == constraint.WhenUnsatisfiable {
			query.RequiredKeys = append(query.RequiredKeys, other.TopologyKey)
		}
	}
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		query.NodeSelector = pod.Spec.NodeSelector
		if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
			query.Affinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}
	}
	if ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
		query.HonorsTaints = true
		query.Tolerations = pod.Spec.Tolerations
	}
	return query
}

// domainCache contains the result of one spreadQuery on each node.
type domainCache struct {
	nodes nodeValues[nodeDomain]
	// indexByDomain numbers the values of the topology key.
	indexByDomain map[string]int32
}

type nodeDomain struct {
	// domainIndex is noDomain if the node lacks a required key, or if an inclusion policy omits it.
	domainIndex int32
	// podCount is the number of the node's pods that the constraint counts.
	podCount int32
}

// rankBySpread adds one topology spread constraint of pod to ranking. For a preferred constraint, a node's penalty is
// the number of matching pods in its domain.
func (r *Ranker) rankBySpread(ranking *Ranking, pod *corev1.Pod, constraint *corev1.TopologySpreadConstraint) error {
	query := newSpreadQuery(pod, constraint)
	selector, err := metav1.LabelSelectorAsSelector(query.Selector)
	if err != nil {
		return fmt.Errorf("parsing the label selector: %w", err)
	}
	cache, err := getOrCreate(r.domainCaches, query)
	if err != nil {
		return err
	}
	cache.update(&r.nodes, pod, query, selector)
	podCounts, minPodCount, domainCount := cache.countPodsInDomains()

	if constraint.WhenUnsatisfiable == corev1.ScheduleAnyway {
		ranking.penalties = append(ranking.penalties, podCounts)
		return nil
	}
	if domainCount < ptr.Deref(constraint.MinDomains, 1) {
		minPodCount = 0
	}
	maxPodCount := int64(minPodCount) + int64(constraint.MaxSkew)
	if selector.Matches(labels.Set(pod.Labels)) {
		maxPodCount--
	}
	for nodeIndex, podCount := range podCounts {
		if podCount == maxPenalty || int64(podCount) > maxPodCount {
			ranking.isExcluded[nodeIndex] = true
		}
	}
	return nil
}

// update evaluates query, which was built for pod and has selector, on the nodes that have changed.
func (c *domainCache) update(nodes *nodeList, pod *corev1.Pod, query spreadQuery, selector labels.Selector) {
	if len(c.nodes.values) != len(nodes.infos) {
		// Every node is evaluated again, which drops the domains of deleted nodes.
		c.indexByDomain = map[string]int32{}
	}
	requiredAffinity := nodeaffinity.NewRequiredNodeAffinity(query.NodeSelector, &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: query.Affinity},
	})
	filters := fit.NewNodeFilters(pod, &request.Request{})

	c.nodes.update(nodes, func(nodeIndex int) nodeDomain {
		nodeInfo := nodes.infos[nodeIndex]
		node := nodeInfo.Node()
		lacksKey := slices.ContainsFunc(query.RequiredKeys, func(key string) bool { return !labels.Set(node.Labels).Has(key) })
		// An invalid term matches no node, as in kube-scheduler.
		matchesAffinity, _ := requiredAffinity.Match(node)
		if lacksKey || !matchesAffinity || (query.HonorsTaints && filters.FindUntoleratedTaint(node) != nil) {
			return nodeDomain{domainIndex: noDomain}
		}
		domain := node.Labels[query.TopologyKey]
		domainIndex, found := c.indexByDomain[domain]
		if !found {
			domainIndex = int32(len(c.indexByDomain))
			c.indexByDomain[domain] = domainIndex
		}
		return nodeDomain{domainIndex: domainIndex, podCount: countMatchingPods(nodeInfo, query.Namespace, selector)}
	})
}

// countMatchingPods counts as PodTopologySpread does: an empty selector matches no pod, and nor does a terminating pod count.
func countMatchingPods(nodeInfo fwk.NodeInfo, namespace string, selector labels.Selector) int32 {
	if selector.Empty() {
		return 0
	}
	var podCount int32
	for _, podInfo := range nodeInfo.GetPods() {
		pod := podInfo.GetPod()
		if pod.Namespace == namespace && pod.DeletionTimestamp == nil && selector.Matches(labels.Set(pod.Labels)) {
			podCount++
		}
	}
	return podCount
}

// countPodsInDomains returns for each node the number of matching pods in its domain, or maxPenalty if it has no domain.
// It also returns the lowest of those numbers, and the number of domains.
func (c *domainCache) countPodsInDomains() (podCounts []int32, minPodCount, domainCount int32) {
	podCountsByDomain := make([]int32, len(c.indexByDomain))
	hasNode := make([]bool, len(c.indexByDomain))
	for _, node := range c.nodes.values {
		if node.domainIndex == noDomain {
			continue
		}
		podCountsByDomain[node.domainIndex] += node.podCount
		if !hasNode[node.domainIndex] {
			hasNode[node.domainIndex] = true
			domainCount++
		}
	}

	podCounts = make([]int32, len(c.nodes.values))
	minPodCount = maxPenalty
	for nodeIndex, node := range c.nodes.values {
		podCounts[nodeIndex] = maxPenalty
		if node.domainIndex != noDomain {
			podCounts[nodeIndex] = podCountsByDomain[node.domainIndex]
		}
		minPodCount = min(minPodCount, podCounts[nodeIndex])
	}
	return podCounts, minPodCount, domainCount
}
