package preference

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// rankByAffinity adds the pod's preferred node affinity to ranking, if it has one. A node's penalty is the negated sum
// of the weights of the terms that match the node.
func (r *Ranker) rankByAffinity(ranking *Ranking, pod *corev1.Pod) error {
	if !fit.FindConstraints(pod).HasAny(fit.PreferredNodeAffinity) {
		return nil
	}
	terms := pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	parsedTerms, err := nodeaffinity.NewPreferredSchedulingTerms(terms)
	if err != nil {
		return err
	}
	penalties, err := getOrCreate(r.affinityCaches, terms)
	if err != nil {
		return err
	}
	filters, err := r.buildTermFilters(terms)
	if err != nil {
		return err
	}
	penalties.update(&r.nodes, func(nodeIndex int) int32 {
		for _, filter := range filters {
			if filter.mayMatch(nodeIndex) {
				return -int32(parsedTerms.Score(r.nodes.infos[nodeIndex].Node()))
			}
		}
		return 0
	})
	ranking.penalties = append(ranking.penalties, penalties.values)
	return nil
}

// labelValue is the value of a label. Comparing two of them reads neither string.
type labelValue = unique.Handle[string]

// termFilter has the In requirements of one term. It rules out a node without reading the Node object, which matters
// when each pod prefers other nodes.
type termFilter []inRequirement

type inRequirement struct {
	// nodeValues has the label's value on each node of the Ranker.
	nodeValues    []labelValue
	allowedValues []labelValue
}

// mayMatch returns false if the node at nodeIndex certainly does not match the term.
func (f termFilter) mayMatch(nodeIndex int) bool {
	for _, requirement := range f {
		if !slices.Contains(requirement.allowedValues, requirement.nodeValues[nodeIndex]) {
			return false
		}
	}
	return true
}

// buildTermFilters returns a filter for each of terms.
func (r *Ranker) buildTermFilters(terms []corev1.PreferredSchedulingTerm) ([]termFilter, error) {
	filters := make([]termFilter, len(terms))
	for termIndex := range terms {
		for _, expression := range terms[termIndex].Preference.MatchExpressions {
			if expression.Operator != corev1.NodeSelectorOpIn {
				continue
			}
			labelCache, err := getOrCreate(r.labelCaches, expression.Key)
			if err != nil {
				return nil, err
			}
			labelCache.update(&r.nodes, func(nodeIndex int) labelValue {
				return unique.Make(r.nodes.infos[nodeIndex].Node().Labels[expression.Key])
			})
			requirement := inRequirement{nodeValues: labelCache.values}
			for _, value := range expression.Values {
				requirement.allowedValues = append(requirement.allowedValues, unique.Make(value))
			}
			filters[termIndex] = append(filters[termIndex], requirement)
		}
	}
	return filters, nil
}
