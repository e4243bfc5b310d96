package usagetable

import (
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/cli/internal/workertable"
	"github.com/berth-sh/berth/pkg/view"
)

// listWorkerJobItems returns an item for each Job on each card of workers, for a table that also has the containers of
// pods. Pod is "job/NAME", and Node is the worker's name.
func listWorkerJobItems(workers []view.Worker) []ContainerUsageItem {
	var items []ContainerUsageItem
	for _, worker := range workers {
		for _, card := range worker.Cards {
			for _, job := range card.Jobs {
				items = append(items, ContainerUsageItem{
					Namespace:   job.Namespace,
					Pod:         "job/" + job.Name,
					Container:   printers.None,
					Node:        worker.Name,
					Card:        card.Name,
					BudgetBytes: job.Budget,
					UsedBytes:   job.UsedVRAM,
					workerNotes: append([]string{workertable.RowNote}, workertable.ListJobNotes(job)...),
				})
			}
		}
	}
	return items
}
