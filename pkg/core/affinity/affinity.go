// Package affinity lists the pod affinity terms of a pod.
package affinity

import corev1 "k8s.io/api/core/v1"

// ListScoredTerms returns the terms of a running pod that kube-scheduler's InterPodAffinity plugin reads when it scores
// nodes for another pod: required affinity, preferred affinity and preferred anti-affinity. Required anti-affinity is
// omitted, because it only filters nodes. affinity may be nil.
func ListScoredTerms(affinity *corev1.Affinity) []corev1.PodAffinityTerm {
	if affinity == nil {
		return nil
	}
	var terms []corev1.PodAffinityTerm
	var preferredTerms []corev1.WeightedPodAffinityTerm
	if affinity.PodAffinity != nil {
		terms = append(terms, affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
		preferredTerms = append(preferredTerms, affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution...)
	}
	if affinity.PodAntiAffinity != nil {
		preferredTerms = append(preferredTerms, affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution...)
	}
	for _, term := range preferredTerms {
		terms = append(terms, term.PodAffinityTerm)
	}
	return terms
}

// ListTerms returns every pod affinity and anti-affinity term. affinity may be nil.
func ListTerms(affinity *corev1.Affinity) []corev1.PodAffinityTerm {
	terms := ListScoredTerms(affinity)
	if affinity != nil && affinity.PodAntiAffinity != nil {
		terms = append(terms, affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	return terms
}
