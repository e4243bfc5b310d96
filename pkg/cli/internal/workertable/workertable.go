// Package workertable formats workers and their Jobs for `cards` and `top`.
package workertable

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/view"
)

// RowNote is the first note of a worker's row in a table that also has rows about the cluster.
const RowNote = "worker"

// NewCardTable returns a table with one row for each card of workers, and one for each worker without cards.
func NewCardTable(workers []view.Worker) *printers.Table {
	table := printers.NewTable(
		printers.Column{Name: "WORKER"},
		printers.Column{Name: "STATUS"},
		printers.Column{Name: "CARD", IsWideOnly: true},
		printers.Column{Name: "MODEL", DropOrder: 2},
		printers.Column{Name: "VRAM", DropOrder: 1},
		printers.Column{Name: "DESKTOP"},
		printers.Column{Name: "GRANTED"},
		printers.Column{Name: "FREE"},
		printers.Column{Name: "JOBS", IsFreeText: true},
	)
	for _, worker := range workers {
		if len(worker.Cards) == 0 {
			const none = printers.None
			table.AddRow(worker.Name, FormatStatus(worker, true), none, none, none, none, none, none, "")
		}
		for _, card := range worker.Cards {
			var jobs []string
			for _, job := range card.Jobs {
				jobs = append(jobs, fmt.Sprintf("%s/%s (%s)", job.Namespace, job.Name, job.Budget))
			}
			table.AddRow(
				worker.Name,
				FormatStatus(worker, card.IsHealthy),
				card.Name,
				card.Model,
				printers.FormatBytes(card.TotalVRAM),
				printers.FormatMeasuredBytes(card.DesktopVRAM),
				card.BudgetedVRAM.String(),
				card.FreeVRAM.FloorString(),
				strings.Join(jobs, ", "),
			)
		}
	}
	return table
}

// FormatStatus returns "Ready", or why a card of worker accepts no Job.
func FormatStatus(worker view.Worker, isCardHealthy bool) string {
	switch {
	case !worker.IsReady:
		return worker.Reason
	case len(worker.Cards) == 0:
		return "NoCard"
	case !isCardHealthy:
		return "Unhealthy"
	default:
		return "Ready"
	}
}

// NewJobTable returns a table with one row for each Job on each card of workers, and the number of those rows.
func NewJobTable(workers []view.Worker, showNamespace bool) (table *printers.Table, rowCount int) {
	table = printers.NewTable(
		printers.Column{Name: "NAMESPACE", IsHidden: !showNamespace},
		printers.Column{Name: "JOB"},
		printers.Column{Name: "WORKER"},
		printers.Column{Name: "CARD", DropOrder: 1},
		printers.Column{Name: "BUDGET"},
		printers.Column{Name: "USED"},
		printers.Column{Name: "ATTEMPT", DropOrder: 2},
		printers.Column{Name: "NOTES", IsFreeText: true},
	)
	for _, worker := range workers {
		for _, card := range worker.Cards {
			for _, job := range card.Jobs {
				table.AddRow(
					job.Namespace,
					job.Name,
					worker.Name,
					card.Name,
					printers.FormatBytes(job.Budget),
					printers.FormatMeasuredBytes(job.UsedVRAM),
					strconv.Itoa(int(job.Attempt)),
					strings.Join(ListJobNotes(job), "; "),
				)
				rowCount++
			}
		}
	}
	return table, rowCount
}

// ListJobNotes returns the phrases of the NOTES column.
func ListJobNotes(job view.WorkerJob) []string {
	var notes []string
	if job.IsPreemptible {
		notes = append(notes, "preemptible")
	}
	if job.IsTerminating {
		notes = append(notes, "terminating")
	}
	if job.UsedVRAM != nil && *job.UsedVRAM > job.Budget.CeilMi() {
		notes = append(notes, "over budget by "+(*job.UsedVRAM-job.Budget).String())
	}
	return notes
}

// PrintAfterTable prints table below a table about the cluster.
func PrintAfterTable(out io.Writer, flags *printers.Flags, table *printers.Table) error {
	if err := printers.PrintLinef(out, ""); err != nil {
		return err
	}
	return flags.PrintTable(out, table)
}
