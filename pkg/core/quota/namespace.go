package quota

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// vramKey is the key in a ResourceQuota's spec.hard that limits VRAM.
const vramKey = corev1.DefaultResourceRequestsPrefix + v1alpha1.ResourceVRAM

// Admission is the number of pods that Kueue has admitted in each pod set. Those pods count in the quota of a
// ClusterQueue, so they do not count in the namespace's VRAM quotas too.
type Admission map[PodSetKey]int

// Namespace tracks the ResourceQuotas of one namespace, and the VRAM that its pods are granted.
type Namespace struct {
	quotas map[string]corev1.ResourceQuotaSpec
	usage  map[Class]*classUsage
	// podCounts has the number of pods in usage for each Class.PodSet.
	podCounts map[PodSetKey]int
}

// classUsage is the sum over the pods of one Class.
type classUsage struct {
	podCount int
	charge   Charge
}

// NewNamespace returns a Namespace with no quota and no usage.
func NewNamespace() *Namespace {
	return &Namespace{
		quotas:    map[string]corev1.ResourceQuotaSpec{},
		usage:     map[Class]*classUsage{},
		podCounts: map[PodSetKey]int{},
	}
}

// LimitsBerthResources reports whether a quota has a limit on any of Berth's resources.
func LimitsBerthResources(spec *corev1.ResourceQuotaSpec) bool {
	for key := range spec.Hard {
		if strings.HasPrefix(string(key), corev1.DefaultResourceRequestsPrefix+v1alpha1.Prefix) {
			return true
		}
	}
	return false
}

// SetQuota adds or replaces the quota with this name.
func (n *Namespace) SetQuota(name string, spec corev1.ResourceQuotaSpec) {
	n.quotas[name] = spec
}

// RemoveQuota removes the quota with this name.
func (n *Namespace) RemoveQuota(name string) {
	delete(n.quotas, name)
}

// HasQuotas reports whether the namespace has any quota.
func (n *Namespace) HasQuotas() bool {
	return len(n.quotas) > 0
}

// AddUsage adds one pod's charge if delta is +1, and removes it if delta is -1.
func (n *Namespace) AddUsage(class Class, charge Charge, delta int) {
	if n.usage[class] == nil {
		n.usage[class] = &classUsage{charge: Charge{}}
	}
	usage := n.usage[class]
	usage.podCount += delta
	for name, vram := range charge {
		usage.charge[name] += vram * size.Bytes(delta)
	}
	if usage.podCount == 0 {
		delete(n.usage, class)
	}
	n.podCounts[class.PodSet] += delta
	if n.podCounts[class.PodSet] == 0 {
		delete(n.podCounts, class.PodSet)
	}
}

// ComputeLimit returns the strictest limit on one more pod of a class, or nil if no quota applies.
// admitted covers all of the namespace's Kueue Workloads.
func (n *Namespace) ComputeLimit(class Class, admitted Admission) *Limit {
	isAdmittedByKueue := class.isInPodSet() && n.podCounts[class.PodSet] < admitted[class.PodSet]
	var strictest *Limit
	for _, name := range slices.Sorted(maps.Keys(n.quotas)) {
		spec := n.quotas[name]
		quantity, limitsVRAM := spec.Hard[vramKey]
		if !limitsVRAM || !class.matchesQuota(&spec) {
			continue
		}
		hard := size.Bytes(quantity.Value())
		used := n.sumUsage(&spec, admitted)
		// A pod that Kueue admitted is exempt only while the quota is not exceeded. Kueue does not count orphaned
		// pods, so without this condition each further Job could add to the excess.
		if isAdmittedByKueue && used <= hard {
			continue
		}
		free := max(0, hard-used)
		if strictest == nil || free < strictest.Free {
			strictest = &Limit{QuotaName: name, Hard: hard, Free: free}
		}
	}
	if strictest != nil {
		strictest.Exempt = n.listExemptResources(class)
	}
	return strictest
}

// sumUsage returns the VRAM that counts in a quota. In a Kueue pod set, only the pods in excess of the
// admitted number count.
func (n *Namespace) sumUsage(spec *corev1.ResourceQuotaSpec, admitted Admission) size.Bytes {
	var sum size.Bytes
	for class, usage := range n.usage {
		countedPods := usage.podCount
		if class.isInPodSet() {
			countedPods = min(countedPods, n.podCounts[class.PodSet]-admitted[class.PodSet])
		}
		if countedPods <= 0 || !class.matchesQuota(spec) {
			continue
		}
		vram := usage.charge.sumExcept(n.listExemptResources(class))
		if countedPods < usage.podCount {
			vramPerPod := vram / size.Bytes(usage.podCount)
			vram = vramPerPod * size.Bytes(countedPods)
		}
		sum += vram
	}
	return sum
}

// listExemptResources returns the whole-card and MIG resources that have a quota of their own for a class.
func (n *Namespace) listExemptResources(class Class) []corev1.ResourceName {
	var exempt []corev1.ResourceName
	for _, spec := range n.quotas {
		if !class.matchesQuota(&spec) {
			continue
		}
		for key := range spec.Hard {
			name, isRequest := strings.CutPrefix(string(key), corev1.DefaultResourceRequestsPrefix)
			isWholeCard := name == string(v1alpha1.ResourceGPU)
			isMIGInstance := strings.HasPrefix(name, v1alpha1.ResourceMIGPrefix)
			if isRequest && (isWholeCard || isMIGInstance) {
				exempt = append(exempt, corev1.ResourceName(name))
			}
		}
	}
	slices.Sort(exempt)
	return slices.Compact(exempt)
}
