// Package pdb predicts the consequences of evicting pods: whether the Eviction API would reject it because of a
// PodDisruptionBudget (PDB), and whether a Job would fail.
package pdb

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// AllowanceFunc returns how many pods of a PDB may be evicted, or a negative number if the PDB has too few healthy pods.
// selector is the PDB's parsed selector.
type AllowanceFunc func(pdb *policyv1.PodDisruptionBudget, selector labels.Selector) int

// GetAllowanceFromStatus is the AllowanceFunc that returns status.disruptionsAllowed.
func GetAllowanceFromStatus(pdb *policyv1.PodDisruptionBudget, _ labels.Selector) int {
	return int(pdb.Status.DisruptionsAllowed)
}

// Checker checks sets of pods against the PDBs during one decision. It is not safe for concurrent use.
type Checker struct {
	// HasDenied is set when AllowsEviction returns false.
	HasDenied bool
	// IsDeducted reports whether the AllowanceFunc already counts pod as evicted. Such a pod counts only against
	// status.disruptionsAllowed, which may reflect an eviction that the AllowanceFunc has not seen. It may be nil.
	IsDeducted func(pod *corev1.Pod) bool

	getAllowance AllowanceFunc
	byNamespace  map[string][]*pdbEntry
	// byPodUID caches the PDBs that select each pod.
	byPodUID map[types.UID][]*pdbEntry
}

type pdbEntry struct {
	pdb      *policyv1.PodDisruptionBudget
	selector labels.Selector
	// allowance is nil until it is first needed.
	allowance *int
}

// NewChecker returns a Checker that calls getAllowance at most once for each PDB. It ignores a PDB whose selector is
// invalid, since that selects no pod.
func NewChecker(pdbs []*policyv1.PodDisruptionBudget, getAllowance AllowanceFunc) *Checker {
	byNamespace := map[string][]*pdbEntry{}
	for _, pdb := range pdbs {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if err != nil {
			continue
		}
		byNamespace[pdb.Namespace] = append(byNamespace[pdb.Namespace], &pdbEntry{pdb: pdb, selector: selector})
	}
	return &Checker{getAllowance: getAllowance, byNamespace: byNamespace, byPodUID: map[types.UID][]*pdbEntry{}}
}

// HasPDBInNamespace reports whether namespace has any PDB.
func (c *Checker) HasPDBInNamespace(namespace string) bool {
	return len(c.byNamespace[namespace]) > 0
}

// AllowsEviction reports whether all of pods may be evicted together. As in the Eviction API, a terminating or pending
// pod uses no disruption, nor does an unready pod of a PDB for which AllowsUnreadyPods is true.
func (c *Checker) AllowsEviction(pods []*corev1.Pod) bool {
	return c.NewEvictionSet().TryAdd(pods)
}

// EvictionSet is a growing set of pods that the PDBs allow to be evicted together.
type EvictionSet struct {
	checker          *Checker
	disruptionCounts map[*pdbEntry]disruptionCount
}

// disruptionCount is the number of pods of one PDB in an EvictionSet.
type disruptionCount struct {
	total int
	// deducted is the part of total for which Checker.IsDeducted is true.
	deducted int
}

// NewEvictionSet returns an empty EvictionSet.
func (c *Checker) NewEvictionSet() *EvictionSet {
	return &EvictionSet{checker: c}
}

// TryAdd adds all of pods, and returns true, if they may be evicted together with the pods that were added before.
func (s *EvictionSet) TryAdd(pods []*corev1.Pod) bool {
	c := s.checker
	disruptionCounts := map[*pdbEntry]disruptionCount{}
	maps.Copy(disruptionCounts, s.disruptionCounts)
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		for _, entry := range c.listMatchingPDBs(pod) {
			if !usesDisruption(pod, entry.pdb) {
				continue
			}
			if entry.allowance == nil {
				entry.allowance = new(c.getAllowance(entry.pdb, entry.selector))
			}
			count := disruptionCounts[entry]
			count.total++
			if c.IsDeducted != nil && c.IsDeducted(pod) {
				count.deducted++
			}
			disruptionCounts[entry] = count
			if count.total > int(entry.pdb.Status.DisruptionsAllowed) || count.total-count.deducted > *entry.allowance {
				c.HasDenied = true
				return false
			}
		}
	}
	s.disruptionCounts = disruptionCounts
	return true
}

// listMatchingPDBs returns the PDBs that select pod, and caches the result.
func (c *Checker) listMatchingPDBs(pod *corev1.Pod) []*pdbEntry {
	if cached, ok := c.byPodUID[pod.UID]; ok {
		return cached
	}
	var matching []*pdbEntry
	for _, entry := range c.byNamespace[pod.Namespace] {
		if entry.selector.Matches(labels.Set(pod.Labels)) {
			matching = append(matching, entry)
		}
	}
	c.byPodUID[pod.UID] = matching
	return matching
}
