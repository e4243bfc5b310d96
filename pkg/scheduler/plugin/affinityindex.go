package plugin

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/affinity"
)

// affinityIndex contains the distinct pod affinity terms through which existing pods change the node scores of a new
// pod. Replicas share their terms, so matching a pod costs one check per workload. It is safe for concurrent use.
type affinityIndex struct {
	mu            sync.RWMutex
	termsByKey    map[string]*affinityTerm
	termKeysByPod map[types.UID][]string
}

type affinityTerm struct {
	selector labels.Selector
	// namespaces is nil for a term that selects namespaces by label. Such a term is assumed to match all namespaces.
	namespaces []string
	podCount   int
}

func newAffinityIndex() *affinityIndex {
	return &affinityIndex{termsByKey: map[string]*affinityTerm{}, termKeysByPod: map[types.UID][]string{}}
}

// addPod adds the terms of pod. Call it for unbound pods too, because the informer reports a bind only after later
// pods have been scheduled.
func (a *affinityIndex) addPod(pod *corev1.Pod) {
	if pod.Spec.Affinity == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, exists := a.termKeysByPod[pod.UID]; exists {
		return
	}
	for _, term := range affinity.ListScoredTerms(pod.Spec.Affinity) {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil {
			// The InterPodAffinity plugin ignores such a term too.
			continue
		}
		key := pod.Namespace + "/" + term.String()
		if a.termsByKey[key] == nil {
			a.termsByKey[key] = &affinityTerm{selector: selector, namespaces: resolveNamespaces(&term, pod.Namespace)}
		}
		a.termsByKey[key].podCount++
		a.termKeysByPod[pod.UID] = append(a.termKeysByPod[pod.UID], key)
	}
}

// resolveNamespaces returns the value of affinityTerm.namespaces for a term of a pod in podNamespace.
func resolveNamespaces(term *corev1.PodAffinityTerm, podNamespace string) []string {
	if term.NamespaceSelector != nil {
		return nil
	}
	if len(term.Namespaces) == 0 {
		return []string{podNamespace}
	}
	return term.Namespaces
}

func (a *affinityIndex) removePod(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, key := range a.termKeysByPod[uid] {
		term := a.termsByKey[key]
		term.podCount--
		if term.podCount == 0 {
			delete(a.termsByKey, key)
		}
	}
	delete(a.termKeysByPod, uid)
}

// matchesPod reports whether any term selects pod.
func (a *affinityIndex) matchesPod(pod *corev1.Pod) bool {
	a.mu.RLock()
	defer a.mu.RUnlock()
	for _, term := range a.termsByKey {
		matchesNamespace := term.namespaces == nil || slices.Contains(term.namespaces, pod.Namespace)
		if matchesNamespace && term.selector.Matches(labels.Set(pod.Labels)) {
			return true
		}
	}
	return false
}
