package accounting

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
)

// Pod is a bound pod that has a grant.
type Pod struct {
	Namespace string
	// Workload is the lowercase kind and the name of the pod's workload.
	Workload string
	Labels   map[string]string
	Record   grant.Record
}

// Interval is a period in which a pod's share of one card was constant.
type Interval struct {
	Namespace         string
	NamespaceIdentity NamespaceIdentity
	Workload          string
	Model             string
	// Labels has the recorded labels of the pod and of its namespace, and NamespaceLabels only the latter.
	Labels          map[string]string
	NamespaceLabels map[string]string
	Share           Totals

	Start time.Time
	End   time.Time
}

// NamespaceModel identifies the cards of one model that one namespace uses.
type NamespaceModel struct {
	Namespace string
	Model     string
}

// Meter converts the changes of pods, cards and namespaces to intervals. It is not safe for concurrent use. The time
// that its methods are given must not decrease.
type Meter struct {
	labelKeys  []string
	cards      map[string]*v1alpha1.GPUCard
	namespaces map[string]namespaceState

	// The three maps index the same tenants.
	tenantsByPod       map[types.UID][]*tenant
	tenantsByCard      tenantIndex
	tenantsByNamespace tenantIndex

	endedIntervals []Interval
}

// namespaceState is what the intervals of a namespace's pods record about it.
type namespaceState struct {
	identity NamespaceIdentity
	labels   map[string]string
}

// tenant is one pod on one card.
type tenant struct {
	pod   *Pod
	usage v1alpha1.TenantUsage
	// interval has no End yet.
	interval Interval
}

type tenantIndex map[string]map[*tenant]struct{}

func (i tenantIndex) insert(key string, value *tenant) {
	if i[key] == nil {
		i[key] = map[*tenant]struct{}{}
	}
	i[key][value] = struct{}{}
}

func (i tenantIndex) remove(key string, value *tenant) {
	delete(i[key], value)
	if len(i[key]) == 0 {
		delete(i, key)
	}
}

// NewMeter returns a Meter that records the labels with the given keys.
func NewMeter(labelKeys []string) *Meter {
	return &Meter{
		labelKeys:          labelKeys,
		cards:              map[string]*v1alpha1.GPUCard{},
		namespaces:         map[string]namespaceState{},
		tenantsByPod:       map[types.UID][]*tenant{},
		tenantsByCard:      tenantIndex{},
		tenantsByNamespace: tenantIndex{},
	}
}

// SetPod records that pod has its grants from now on.
func (m *Meter) SetPod(pod *Pod, now time.Time) {
	podUID := pod.Record.PodUID
	// A resize changes the budgets of a pod, but never its cards.
	if _, exists := m.tenantsByPod[podUID]; !exists {
		m.tenantsByPod[podUID] = m.buildTenants(pod)
		for _, added := range m.tenantsByPod[podUID] {
			m.tenantsByCard.insert(added.usage.Card, added)
			m.tenantsByNamespace.insert(pod.Namespace, added)
		}
	}
	for _, changed := range m.tenantsByPod[podUID] {
		changed.pod = pod
		m.updateInterval(changed, now)
	}
}

// RemovePod records that a pod has released its grants. It does nothing if the Meter does not have the pod.
func (m *Meter) RemovePod(podUID types.UID, now time.Time) {
	for _, removed := range m.tenantsByPod[podUID] {
		m.endInterval(removed.interval, now)
		m.tenantsByCard.remove(removed.usage.Card, removed)
		m.tenantsByNamespace.remove(removed.pod.Namespace, removed)
	}
	delete(m.tenantsByPod, podUID)
}

// AddPastGrants records that pod had its grants from start to end, before the Meter was told of it. Its usage in that
// period is unknown. Nothing is recorded for a pod that has been resized, because its earlier budgets are unknown too.
func (m *Meter) AddPastGrants(pod *Pod, start, end time.Time) {
	if pod.Record.Revision > 0 {
		return
	}
	for _, past := range m.buildTenants(pod) {
		past.clearMeasurement()
		m.endInterval(m.buildInterval(past, start), end)
	}
}

// SetCard records the state of card from now on. The caller must not modify card afterwards.
func (m *Meter) SetCard(card *v1alpha1.GPUCard, now time.Time) {
	m.cards[card.Name] = card
	for changed := range m.tenantsByCard[card.Name] {
		if card.Status.Hardware == nil {
			// A GPUCard that has been created again has no status at first.
			changed.clearMeasurement()
		} else {
			changed.usage = ExtractTenantUsage(card, changed.usage.PodUID)
		}
		m.updateInterval(changed, now)
	}
}

// RemoveCard records that a GPUCard has been deleted. Its tenants keep their grants and the card's model.
func (m *Meter) RemoveCard(cardName string, now time.Time) {
	delete(m.cards, cardName)
	for changed := range m.tenantsByCard[cardName] {
		changed.clearMeasurement()
		m.updateInterval(changed, now)
	}
}

// SetNamespace records the identity and the labels of a namespace from now on.
func (m *Meter) SetNamespace(name string, identity NamespaceIdentity, namespaceLabels map[string]string, now time.Time) {
	m.namespaces[name] = namespaceState{identity: identity, labels: m.selectLabels(namespaceLabels)}
	for changed := range m.tenantsByNamespace[name] {
		m.updateInterval(changed, now)
	}
}

// RemoveNamespace records that a namespace has been deleted.
func (m *Meter) RemoveNamespace(name string) {
	delete(m.namespaces, name)
}

// ListIntervals returns the intervals that have ended and are not discarded, and the current ones with now as their End.
func (m *Meter) ListIntervals(now time.Time) []Interval {
	intervals := slices.Grow(slices.Clone(m.endedIntervals), len(m.tenantsByPod))
	for _, tenants := range m.tenantsByPod {
		for _, current := range tenants {
			interval := current.interval
			interval.End = now
			intervals = append(intervals, interval)
		}
	}
	return intervals
}

// EndedIntervalCount returns the number of intervals that have ended and are not discarded.
func (m *Meter) EndedIntervalCount() int {
	return len(m.endedIntervals)
}

// DiscardIntervals discards the intervals that ended at or before through.
func (m *Meter) DiscardIntervals(through time.Time) {
	m.endedIntervals = slices.DeleteFunc(m.endedIntervals, func(interval Interval) bool { return !interval.End.After(through) })
}

// SumCurrentShares returns the current totals of each namespace and model that has a tenant.
func (m *Meter) SumCurrentShares() map[NamespaceModel]Totals {
	sums := map[NamespaceModel]Totals{}
	for _, tenants := range m.tenantsByPod {
		for _, current := range tenants {
			key := NamespaceModel{Namespace: current.pod.Namespace, Model: current.usage.Model}
			sum := sums[key]
			sum.Add(current.interval.Share)
			sums[key] = sum
		}
	}
	return sums
}

// ListTenantUsage returns the current measurements of the pods of a namespace, sorted by pod UID and card.
func (m *Meter) ListTenantUsage(namespace string) []v1alpha1.TenantUsage {
	var usages []v1alpha1.TenantUsage
	for current := range m.tenantsByNamespace[namespace] {
		usages = append(usages, current.usage)
	}
	slices.SortFunc(usages, func(a, b v1alpha1.TenantUsage) int {
		return cmp.Or(cmp.Compare(a.PodUID, b.PodUID), cmp.Compare(a.Card, b.Card))
	})
	return usages
}

// buildTenants returns a tenant without an interval for each card of pod.
func (m *Meter) buildTenants(pod *Pod) []*tenant {
	var tenants []*tenant
	for _, cardName := range ListCardNames(pod.Record.Grants) {
		usage := v1alpha1.TenantUsage{PodUID: pod.Record.PodUID, Card: cardName}
		if card := m.cards[cardName]; card != nil {
			usage = ExtractTenantUsage(card, pod.Record.PodUID)
		}
		tenants = append(tenants, &tenant{pod: pod, usage: usage})
	}
	return tenants
}

func (m *Meter) buildInterval(current *tenant, start time.Time) Interval {
	namespace := m.namespaces[current.pod.Namespace]
	return Interval{
		Namespace:         current.pod.Namespace,
		NamespaceIdentity: namespace.identity,
		Workload:          current.pod.Workload,
		Model:             current.usage.Model,
		Labels:            MergeLabels(m.selectLabels(current.pod.Labels), namespace.labels),
		NamespaceLabels:   namespace.labels,
		Share:             ComputeShare(&current.pod.Record, &current.usage),
		Start:             start,
	}
}

// updateInterval ends the tenant's interval and starts the next one, if anything that is recorded has changed.
func (m *Meter) updateInterval(changed *tenant, now time.Time) {
	previous := changed.interval
	next := m.buildInterval(changed, now)
	if !previous.Start.IsZero() {
		if previous.Share == next.Share && previous.Workload == next.Workload && previous.Model == next.Model &&
			previous.NamespaceIdentity.UID == next.NamespaceIdentity.UID &&
			maps.Equal(previous.Labels, next.Labels) && maps.Equal(previous.NamespaceLabels, next.NamespaceLabels) {
			return
		}
		m.endInterval(previous, now)
	}
	changed.interval = next
}

func (m *Meter) endInterval(interval Interval, end time.Time) {
	if end.After(interval.Start) {
		interval.End = end
		m.endedIntervals = append(m.endedIntervals, interval)
	}
}

// selectLabels returns the labels that have a recorded key, or nil if there is none.
func (m *Meter) selectLabels(allLabels map[string]string) map[string]string {
	var selected map[string]string
	for _, key := range m.labelKeys {
		if value, exists := allLabels[key]; exists {
			if selected == nil {
				selected = map[string]string{}
			}
			selected[key] = value
		}
	}
	return selected
}

func (t *tenant) clearMeasurement() {
	t.usage.ObservedAt = nil
	t.usage.Containers = nil
	t.usage.Idle = nil
}

// MergeLabels returns the labels by which a pod's usage is grouped. A label of the namespace takes precedence, so that
// users who may edit only pods cannot move their usage to another group. The result may be one of the arguments.
func MergeLabels(podLabels, namespaceLabels map[string]string) map[string]string {
	switch {
	case len(podLabels) == 0:
		return namespaceLabels
	case len(namespaceLabels) == 0:
		return podLabels
	default:
		return labels.Merge(podLabels, namespaceLabels)
	}
}
