package usagetable

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/cli/internal/names"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

// ContainerUsageList is the budget and the usage of each container on each card.
type ContainerUsageList struct {
	metav1.TypeMeta `json:",inline"`
	// Items is sorted by card, unless --sort-by is set.
	Items []ContainerUsageItem `json:"items"`
	// Total is the sum over the items.
	Total ContainerUsageTotal `json:"total"`
	// Workers are the machines outside the cluster, with their Jobs. Total does not include them.
	Workers []view.Worker `json:"workers,omitempty"`
}

// ContainerUsageTotal is the sum over the items of a ContainerUsageList.
type ContainerUsageTotal struct {
	// BudgetBytes is the VRAM that the pods are guaranteed. VRAM that containers use one after another counts once.
	BudgetBytes size.Bytes `json:"budgetBytes"`
	// UnmeasuredBytes is the part of budgetBytes whose usage is not measured.
	UnmeasuredBytes size.Bytes `json:"unmeasuredBytes"`
	// UsedBytes is the sum of the measured usage. It is absent if no item is measured.
	UsedBytes *size.Bytes `json:"usedBytes,omitempty"`
	// IdleBytes is the part of budgetBytes that is granted only to idle containers.
	IdleBytes size.Bytes `json:"idleBytes"`
	// Watts is the sum of the known power usage above the cards' idle power. It is absent if that of no item is known.
	Watts *int32 `json:"watts,omitempty"`
}

// tenantKey identifies one pod on one card.
type tenantKey struct {
	podUID types.UID
	card   string
}

// tenantBudget is the budget of one pod on one card.
type tenantBudget struct {
	total size.Bytes
	// active is the sum of the budgets of the containers that are not idle.
	active size.Bytes
	// exitedInit is the largest budget of an init container that uses no VRAM. It is idle only if the whole pod is.
	exitedInit size.Bytes
	isMeasured bool
}

// sumItems counts the budget of each pod once, because an init container shares its VRAM with the containers after it.
func sumItems(items []ContainerUsageItem) ContainerUsageTotal {
	var total ContainerUsageTotal
	budgets := map[tenantKey]tenantBudget{}
	for index := range items {
		item := &items[index]
		key := tenantKey{podUID: item.PodUID, card: item.Card}
		budget := budgets[key]
		budget.total = max(budget.total, item.PodBudget)
		if item.IsInit && item.VRAM.IsZero() {
			budget.exitedInit = max(budget.exitedInit, item.BudgetBytes)
		} else if item.IdleSince == nil {
			budget.active += item.BudgetBytes
		}
		if item.UsedBytes != nil {
			budget.isMeasured = true
			total.UsedBytes = new(ptr.Deref(total.UsedBytes, 0) + *item.UsedBytes)
		}
		if item.Watts != nil {
			total.Watts = new(ptr.Deref(total.Watts, 0) + *item.Watts)
		}
		budgets[key] = budget
	}
	for _, budget := range budgets {
		total.BudgetBytes += budget.total
		if budget.active > 0 {
			budget.active = max(budget.active, budget.exitedInit)
		}
		if budget.isMeasured {
			total.IdleBytes += max(0, budget.total-budget.active)
		} else {
			total.UnmeasuredBytes += budget.total
		}
	}
	return total
}

// ContainerUsageItem is the budget and the usage of one container on one card, as quantities and in bytes.
type ContainerUsageItem struct {
	view.Usage `json:",inline"`
	// BudgetBytes is budget in bytes, and 0 for a process with no grant.
	BudgetBytes size.Bytes `json:"budgetBytes"`
	// UsedBytes is vram in bytes. It is absent if the usage is not measured.
	UsedBytes *size.Bytes `json:"usedBytes,omitempty"`
	// PeakBytes is peak in bytes. It is absent if the usage is not measured.
	PeakBytes *size.Bytes `json:"peakBytes,omitempty"`

	// workerNotes is set only by listWorkerJobItems, whose items are never encoded for output.
	workerNotes []string
}

// ListSortKeys returns the names that --sort-by accepts for a ContainerUsageList.
func ListSortKeys() printers.SortKeys {
	return printers.SortKeys{
		"namespace": ".namespace",
		"pod":       ".pod",
		"card":      ".card",
		"budget":    ".budgetBytes",
		"used":      ".usedBytes",
		"peak":      ".peakBytes",
		"idle":      ".idleSince",
		"watts":     ".watts",
	}
}

func newContainerUsageList(usages []view.Usage) ContainerUsageList {
	list := ContainerUsageList{TypeMeta: view.NewReportMeta("ContainerUsageList"), Items: []ContainerUsageItem{}}
	for _, usage := range usages {
		item := ContainerUsageItem{Usage: usage, BudgetBytes: size.FromQuantity(&usage.Budget)}
		if usage.ObservedAt != nil {
			item.UsedBytes = new(size.FromQuantity(usage.MeasuredVRAM))
			item.PeakBytes = new(size.FromQuantity(usage.MeasuredPeak))
		}
		list.Items = append(list.Items, item)
	}
	list.Total = sumItems(list.Items)
	return list
}

func (l *ContainerUsageList) listPodNames() []string {
	var podNames []string
	for _, item := range l.Items {
		if item.Pod != "" {
			podNames = append(podNames, names.FormatPod(item.Pod))
		}
	}
	return podNames
}
