package view

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// UsageReport is what groups of pods are granted and use now. It is the output of `kubectl berth usage`.
type UsageReport struct {
	metav1.TypeMeta `json:",inline"`
	// Namespace is the namespace that the report covers. It is omitted for all namespaces.
	Namespace string `json:"namespace,omitempty"`
	// GroupBy is namespace, workload, model or label=KEY.
	GroupBy string `json:"groupBy"`
	// Items has one row for each group, with the most wasted VRAM first.
	Items []UsageRow `json:"items"`
	// Total is the sum over all rows.
	Total UsageTotals `json:"total"`
	// Capacity describes all cards. It is omitted in a report on one namespace.
	Capacity *UsageCapacity `json:"capacity,omitempty"`
}

// UsageRow is the usage of one group of pods.
type UsageRow struct {
	UsageGroup  `json:",inline"`
	UsageTotals `json:",inline"`
}

// UsageTotals is what some pods are granted and use.
type UsageTotals struct {
	// PodCount is the number of pods.
	PodCount int `json:"podCount"`
	// GrantedVRAM is the guaranteed VRAM.
	GrantedVRAM size.Bytes `json:"grantedBytes"`
	// GrantedCards is the sum of the granted fractions of cards.
	GrantedCards float64 `json:"grantedCards"`
	// UnmeasuredVRAM is the part of the granted VRAM that is on cards without a current measurement. The used, idle and
	// wasted VRAM do not cover it, and are omitted if no card is measured.
	UnmeasuredVRAM size.Bytes `json:"unmeasuredBytes"`
	// UsedVRAM is the resident VRAM.
	UsedVRAM *size.Bytes `json:"usedBytes,omitempty"`
	// IdleVRAM is the VRAM that is granted to idle containers.
	IdleVRAM *size.Bytes `json:"idleBytes,omitempty"`
	// WastedVRAM is the idle VRAM, plus the VRAM that the other containers are granted and do not use.
	WastedVRAM *size.Bytes `json:"wastedBytes,omitempty"`
	// IdleSeconds is the longest time for which one of the pods has been idle.
	IdleSeconds int64 `json:"idleSeconds"`
	// ReclaimableVRAM is what the pods are granted above their recommendations. It is omitted if none has one.
	ReclaimableVRAM *size.Bytes `json:"reclaimableBytes,omitempty"`
	// WholeCardCount is the number of cards that are granted whole.
	WholeCardCount int `json:"wholeCardCount"`
	// IdleWholeCardCount is the number of whole cards that are granted to idle pods.
	IdleWholeCardCount int `json:"idleWholeCardCount"`
	// MIGInstanceCount is the number of granted MIG instances.
	MIGInstanceCount int `json:"migInstanceCount"`
	// IdleMIGInstanceCount is the number of MIG instances that are granted to idle containers.
	IdleMIGInstanceCount int `json:"idleMIGInstanceCount"`
}

// UsageCapacity describes the cards of a cluster.
type UsageCapacity struct {
	// CardCount is the number of cards.
	CardCount int `json:"cardCount"`
	// EmptyCardCount is the number of cards on which no pod has a grant.
	EmptyCardCount int `json:"emptyCardCount"`
	// TotalVRAM is the memory size of all cards.
	TotalVRAM size.Bytes `json:"totalBytes"`
}

// UsageSnapshot has the share of each pod on each card, from which reports with any grouping can be built.
type UsageSnapshot struct {
	namespace string
	capacity  *UsageCapacity
	// The shares of one pod are adjacent.
	shares []podShare
}

// podShare is one pod on one card.
type podShare struct {
	podUID types.UID
	group  UsageGroup
	labels map[string]string
	totals accounting.Totals
	// reclaimableVRAM covers the containers whose first grant is on this card. It is nil if none has a recommendation.
	reclaimableVRAM *size.Bytes
}

// NewUsageSnapshot joins the pods' grants with their measurements and recommendations.
func NewUsageSnapshot(objects *UsageObjects) *UsageSnapshot {
	index := newUsageIndex(objects)
	snapshot := &UsageSnapshot{namespace: objects.Namespace}
	grantedCards := map[string]bool{}
	for podIndex := range objects.Pods {
		pod := &objects.Pods[podIndex]
		record, err := grant.ParseRecord(pod.UID, pod.Annotations)
		if err != nil || pod.Spec.NodeName == "" || state.IsFinished(pod) {
			continue
		}
		workloadName := workload.ResolveIdentity(pod).FormatKindAndName()
		podLabels := accounting.MergeLabels(pod.Labels, index.labelsByNamespace[pod.Namespace])
		for _, cardName := range accounting.ListCardNames(record.Grants) {
			grantedCards[cardName] = true
			usage := index.findTenantUsage(pod.UID, cardName)
			snapshot.shares = append(snapshot.shares, podShare{
				podUID:          pod.UID,
				group:           UsageGroup{Namespace: pod.Namespace, Workload: workloadName, Model: usage.Model},
				labels:          podLabels,
				totals:          accounting.ComputeShare(&record, &usage),
				reclaimableVRAM: index.sumReclaimable(pod, record.Grants, cardName),
			})
		}
	}
	if objects.Namespace == metav1.NamespaceAll {
		snapshot.capacity = &UsageCapacity{CardCount: len(objects.Cards)}
		for cardIndex := range objects.Cards {
			card := &objects.Cards[cardIndex]
			snapshot.capacity.TotalVRAM += size.FromCard(card)
			if !grantedCards[card.Name] {
				snapshot.capacity.EmptyCardCount++
			}
		}
	}
	return snapshot
}

// SelectPods returns a snapshot of the pods whose labels, together with those of their namespace, match selector.
func (s *UsageSnapshot) SelectPods(selector labels.Selector) *UsageSnapshot {
	selected := *s
	selected.shares = slices.DeleteFunc(slices.Clone(s.shares), func(share podShare) bool { return !selector.Matches(labels.Set(share.labels)) })
	return &selected
}

// BuildReport sums the shares by group.
func (s *UsageSnapshot) BuildReport(grouping UsageGrouping, now time.Time) *UsageReport {
	var total usageSum
	sums := map[UsageGroup]*usageSum{}
	for index := range s.shares {
		share := &s.shares[index]
		group := grouping.selectGroup(share.group, share.labels)
		if sums[group] == nil {
			sums[group] = &usageSum{}
		}
		sums[group].add(share)
		total.add(share)
	}
	report := &UsageReport{
		TypeMeta:  NewReportMeta("UsageReport"),
		Namespace: s.namespace,
		GroupBy:   grouping.String(),
		Items:     make([]UsageRow, 0, len(sums)),
		Total:     total.buildTotals(now),
		Capacity:  s.capacity,
	}
	for group, sum := range sums {
		report.Items = append(report.Items, UsageRow{UsageGroup: group, UsageTotals: sum.buildTotals(now)})
	}
	slices.SortFunc(report.Items, func(a, b UsageRow) int {
		return cmp.Or(
			cmp.Compare(sums[b.UsageGroup].totals.WastedVRAM, sums[a.UsageGroup].totals.WastedVRAM),
			cmp.Compare(b.GrantedVRAM, a.GrantedVRAM),
			compareUsageGroups(a.UsageGroup, b.UsageGroup))
	})
	return report
}

// usageSum accumulates the shares of one group.
type usageSum struct {
	totals          accounting.Totals
	reclaimableVRAM *size.Bytes
	podCount        int
	lastPodUID      types.UID
}

func (s *usageSum) add(share *podShare) {
	s.totals.Add(share.totals)
	s.reclaimableVRAM = addOptional(s.reclaimableVRAM, share.reclaimableVRAM)
	if s.podCount == 0 || share.podUID != s.lastPodUID {
		s.podCount++
		s.lastPodUID = share.podUID
	}
}

func (s *usageSum) buildTotals(now time.Time) UsageTotals {
	totals := UsageTotals{
		PodCount:             s.podCount,
		GrantedVRAM:          s.totals.GrantedVRAM,
		GrantedCards:         roundToMillionths(s.totals.GrantedCards),
		UnmeasuredVRAM:       s.totals.GrantedVRAM - s.totals.MeasuredVRAM,
		IdleSeconds:          int64(s.totals.ComputeIdleDuration(now).Seconds()),
		ReclaimableVRAM:      s.reclaimableVRAM,
		WholeCardCount:       s.totals.WholeCardCount,
		IdleWholeCardCount:   s.totals.IdleWholeCardCount,
		MIGInstanceCount:     s.totals.MIGInstanceCount,
		IdleMIGInstanceCount: s.totals.IdleMIGInstanceCount,
	}
	if s.totals.MeasuredVRAM > 0 || s.podCount == 0 {
		totals.UsedVRAM = new(s.totals.UsedVRAM)
		totals.IdleVRAM = new(s.totals.IdleVRAM)
		totals.WastedVRAM = new(s.totals.WastedVRAM)
	}
	return totals
}

// addOptional returns the sum of the values that are not nil, or nil if both are.
func addOptional(a, b *size.Bytes) *size.Bytes {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}

func roundToMillionths(value float64) float64 {
	return math.Round(value*1e6) / 1e6
}

// usageIndex looks up the objects that belong to a pod.
type usageIndex struct {
	cardsByName       map[string]*v1alpha1.GPUCard
	usageByTenant     map[tenantKey]v1alpha1.TenantUsage
	workingSetsByName map[types.NamespacedName]*v1alpha1.WorkingSet
	labelsByNamespace map[string]map[string]string
}

func newUsageIndex(objects *UsageObjects) *usageIndex {
	index := &usageIndex{
		cardsByName:       make(map[string]*v1alpha1.GPUCard, len(objects.Cards)),
		usageByTenant:     indexTenantUsage(objects.NamespaceUsages),
		workingSetsByName: make(map[types.NamespacedName]*v1alpha1.WorkingSet, len(objects.WorkingSets)),
		labelsByNamespace: map[string]map[string]string{},
	}
	for cardIndex := range objects.Cards {
		index.cardsByName[objects.Cards[cardIndex].Name] = &objects.Cards[cardIndex]
	}
	for setIndex := range objects.WorkingSets {
		set := &objects.WorkingSets[setIndex]
		index.workingSetsByName[types.NamespacedName{Namespace: set.Namespace, Name: set.Name}] = set
	}
	for namespaceIndex := range objects.Namespaces {
		index.labelsByNamespace[objects.Namespaces[namespaceIndex].Name] = objects.Namespaces[namespaceIndex].Labels
	}
	return index
}

// findTenantUsage returns a pod's usage of a card. It has no model and no measurement if no object describes the card.
func (i *usageIndex) findTenantUsage(podUID types.UID, cardName string) v1alpha1.TenantUsage {
	if card := i.cardsByName[cardName]; card != nil {
		return accounting.ExtractTenantUsage(card, podUID)
	}
	if usage, exists := i.usageByTenant[tenantKey{podUID: podUID, card: cardName}]; exists {
		return usage
	}
	return v1alpha1.TenantUsage{PodUID: podUID, Card: cardName}
}

// sumReclaimable returns the reclaimable VRAM of the containers of pod whose first grant is on the named card, or nil if
// none of them has a recommendation.
func (i *usageIndex) sumReclaimable(pod *corev1.Pod, grants []grant.Grant, cardName string) *size.Bytes {
	var sum *size.Bytes
	for index := range grants {
		granted := &grants[index]
		if granted.Card != cardName || grant.FindByContainer(grants, granted.Container) != granted {
			continue
		}
		set := i.workingSetsByName[types.NamespacedName{Namespace: pod.Namespace, Name: workload.GetWorkingSetName(pod, granted.Container)}]
		if set != nil && set.Status.Recommended != nil {
			sum = addOptional(sum, new(recommender.SumAllocation(grants, granted.Container).ComputeReclaimable(&set.Status)))
		}
	}
	return sum
}
