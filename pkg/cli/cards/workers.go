package cards

import (
	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/workertable"
	"github.com/berth-sh/berth/pkg/view"
)

// listWorkerCardItems returns an item for each card of workers, for a table that also has the cards of nodes. The
// worker's name is in NodeName.
func listWorkerCardItems(workers []view.Worker) []cardItem {
	var items []cardItem
	for _, worker := range workers {
		for _, card := range worker.Cards {
			item := newCardItem(&view.Card{
				Object:          &v1alpha1.GPUCard{Name: card.Name, Spec: v1alpha1.GPUCardSpec{NodeName: worker.Name}},
				Name:            card.Name,
				NodeName:        worker.Name,
				Model:           card.Model,
				IsAvailable:     worker.IsReady && card.IsHealthy,
				TotalVRAM:       card.TotalVRAM,
				AllocatableVRAM: card.TotalVRAM,
				GrantedVRAM:     card.BudgetedVRAM,
				BudgetedVRAM:    card.BudgetedVRAM,
				ChargedVRAM:     card.BudgetedVRAM,
				FreeVRAM:        card.FreeVRAM,
				UsedVRAM:        card.UsedVRAM,
				Notes:           []string{workertable.RowNote, workertable.FormatStatus(worker, card.IsHealthy)},
			})
			item.Figures.TenantCount = len(card.Jobs)
			items = append(items, item)
		}
	}
	return items
}
