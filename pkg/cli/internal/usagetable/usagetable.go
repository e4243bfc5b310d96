// Package usagetable prints budgets and usage by container. It is the output of `top`, and the fallback of `cards`
// for users who cannot read GPUCards.
package usagetable

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/cli/internal/workertable"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

// Printer prints usage in the format that its flags select.
type Printer struct {
	PrintFlags printers.Flags
	Scope      flags.NamespaceScope
	Clock      clock.PassiveClock
	// ShowTimestamps replaces ages with absolute times. A watch needs that, because ages change on every refresh.
	ShowTimestamps bool
}

// PrintNamespaceUsage prints the usage of the current namespace on the named nodes or cards. It needs no permission to read
// GPUCards.
func (p Printer) PrintNamespaceUsage(
	ctx context.Context, streams genericiooptions.IOStreams, reader *view.Reader, names []string,
) error {
	usages, err := reader.ReadNamespaceUsage(ctx, p.Scope.Name, names)
	if err != nil {
		return err
	}
	return p.Print(streams, usages, nil)
}

// Print writes one row or list item for each usage, followed by the Jobs of workers.
func (p Printer) Print(streams genericiooptions.IOStreams, usages []view.Usage, workers []view.Worker) error {
	list := newContainerUsageList(usages)
	list.Workers = workers
	if !p.PrintFlags.HasHeaders() && !p.PrintFlags.IsStructured() {
		// Without headers, a script cannot distinguish two tables, so Jobs get the columns of pods.
		list.Items = append(list.Items, listWorkerJobItems(workers)...)
		list.Workers = nil
	}
	if err := printers.SortItems(&p.PrintFlags, list.Items); err != nil {
		return err
	}
	if p.PrintFlags.IsStructured() {
		return p.PrintFlags.PrintStructured(streams.Out, list, list.listPodNames())
	}
	jobTable, jobCount := workertable.NewJobTable(list.Workers, p.Scope.AllNamespaces)
	if len(list.Items) == 0 && jobCount > 0 {
		return p.PrintFlags.PrintTable(streams.Out, jobTable)
	}
	if len(list.Items) == 0 {
		return printers.PrintEmptyResult(streams.ErrOut, "containers on cards", p.Scope.Name)
	}
	if err := p.PrintFlags.PrintTable(streams.Out, p.newTable(list.Items)); err != nil {
		return err
	}
	footer := &printers.Text{}
	if len(list.Items) > 1 {
		footer.AddParagraph(formatTotal(list.Total))
	}
	if err := p.PrintFlags.PrintFooter(streams.Out, footer); err != nil || jobCount == 0 {
		return err
	}
	return workertable.PrintAfterTable(streams.Out, &p.PrintFlags, jobTable)
}

// formatTotal returns a sentence such as "Total: 12Gi granted, 5Gi used, 2Gi idle, 14 W."
func formatTotal(total ContainerUsageTotal) string {
	parts := []string{total.BudgetBytes.String() + " granted"}
	if total.UsedBytes != nil {
		parts = append(parts, total.UsedBytes.String()+" used")
	}
	if total.IdleBytes > 0 {
		parts = append(parts, total.IdleBytes.String()+" idle")
	}
	if total.UnmeasuredBytes > 0 {
		parts = append(parts, total.UnmeasuredBytes.String()+" not measured")
	}
	if watts := ptr.Deref(total.Watts, 0); watts > 0 {
		parts = append(parts, fmt.Sprintf("%d W", watts))
	}
	return "Total: " + strings.Join(parts, ", ") + "."
}

func (p Printer) newTable(items []ContainerUsageItem) *printers.Table {
	hasWatts := slices.ContainsFunc(items, func(item ContainerUsageItem) bool { return item.DeclaredWatts > 0 || item.PeakWatts > 0 })
	table := printers.NewTable(
		printers.Column{Name: "NAMESPACE", IsHidden: !p.Scope.AllNamespaces},
		printers.Column{Name: "POD"},
		printers.Column{Name: "CONTAINER", DropOrder: 3},
		printers.Column{Name: "NODE", IsWideOnly: true},
		printers.Column{Name: "CARD", DropOrder: 4},
		printers.Column{Name: "BUDGET"},
		printers.Column{Name: "USED"},
		printers.Column{Name: "PEAK", DropOrder: 5},
		printers.Column{Name: "LOAD", DropOrder: 2},
		printers.Column{Name: "IDLE", DropOrder: 6},
		printers.Column{Name: "WATTS", IsHidden: !hasWatts, DropOrder: 7},
		printers.Column{Name: "UPDATED", DropOrder: 1},
		printers.Column{Name: "NOTES", IsFreeText: true},
	)
	for index := range items {
		item := &items[index]
		updated := printers.Unknown
		if item.ObservedAt != nil {
			updated = p.formatTime(item.ObservedAt.Time)
		}
		table.AddRow(
			cmp.Or(item.Namespace, printers.None),
			cmp.Or(item.Pod, printers.None),
			item.Container,
			item.Node,
			item.Card,
			printers.FormatBytes(item.BudgetBytes),
			printers.FormatMeasuredBytes(item.UsedBytes),
			printers.FormatMeasuredBytes(item.PeakBytes),
			formatLoad(&item.Usage),
			p.formatIdleTime(&item.Usage),
			formatWatts(&item.Usage),
			updated,
			strings.Join(slices.Concat(item.workerNotes, listNotes(&item.Usage)), "; "),
		)
	}
	return table
}

func (p Printer) formatTime(instant time.Time) string {
	if p.ShowTimestamps {
		return instant.Format(time.DateTime)
	}
	return duration.HumanDuration(max(0, p.Clock.Since(instant)))
}

// formatIdleTime returns how long the container has been idle. That is unknown if its load is.
func (p Printer) formatIdleTime(usage *view.Usage) string {
	switch {
	case usage.IdleSince != nil:
		return p.formatTime(usage.IdleSince.Time)
	case formatLoad(usage) == printers.Unknown:
		return printers.Unknown
	default:
		return printers.None
	}
}

// formatWatts returns the measured power usage, followed by the declared one if there is one: "7/9".
func formatWatts(usage *view.Usage) string {
	cell := printers.Unknown
	switch {
	case usage.Watts != nil:
		cell = strconv.Itoa(int(*usage.Watts))
	case usage.ObservedAt != nil && usage.VRAM.IsZero():
		cell = "0"
	}
	if usage.DeclaredWatts > 0 {
		cell += "/" + strconv.Itoa(int(usage.DeclaredWatts))
	}
	return cell
}

// formatLoad returns the utilization of each busy engine: "compute=80%,copy=5%".
func formatLoad(usage *view.Usage) string {
	if usage.ObservedAt != nil && usage.VRAM.IsZero() {
		return "idle"
	}
	if usage.Load == nil {
		return printers.Unknown
	}
	engines := []struct {
		name    string
		percent int32
	}{
		{name: "compute", percent: usage.Load.Compute},
		{name: "copy", percent: usage.Load.Copy},
		{name: "media", percent: usage.Load.Media},
		{name: "render", percent: usage.Load.Render},
	}
	var busyEngines []string
	for _, engine := range engines {
		if engine.percent > 0 {
			busyEngines = append(busyEngines, fmt.Sprintf("%s=%d%%", engine.name, engine.percent))
		}
	}
	if len(busyEngines) == 0 {
		return "idle"
	}
	return strings.Join(busyEngines, ",")
}

// listBurstNotes describes the limit and the cap of a burstable container, and its usage above its budget.
func listBurstNotes(usage *view.Usage) []string {
	limit := size.FromQuantity(usage.BurstLimit)
	notes := []string{"up to " + limit.String()}
	if usage.Cap != nil {
		notes = append(notes, "cap "+size.FromQuantity(usage.Cap).String())
	}
	usedVRAM := size.FromQuantity(&usage.VRAM)
	if borrowed := min(usedVRAM, limit) - size.FromQuantity(&usage.Budget); borrowed > 0 {
		notes = append(notes, borrowed.String()+" borrowed")
	}
	// Usage is reported in whole MiB.
	if excess := usedVRAM - limit.CeilMi(); excess > 0 {
		notes = append(notes, "over its limit by "+excess.String())
	}
	return notes
}

// listNotes says how usage compares with its grant, whether it is under memory pressure, and whether it is being resized.
func listNotes(usage *view.Usage) []string {
	var notes []string
	excess := size.FromQuantity(&usage.VRAM) - size.FromQuantity(&usage.Budget)
	switch {
	case usage.Ungranted:
		notes = append(notes, "no grant")
	case usage.BurstLimit != nil:
		notes = listBurstNotes(usage)
	case excess > 0 && !usage.Budget.IsZero():
		notes = append(notes, "over budget by "+excess.String())
	}
	if usage.IsInit {
		notes = append(notes, "init container")
	}
	if !usage.Spill.IsZero() {
		notes = append(notes, "spilling "+size.FromQuantity(&usage.Spill).String())
	} else if usage.Pressure == v1alpha1.PressureClipped {
		notes = append(notes, "reached its cap")
	}
	if usage.Resize != nil {
		notes = append(notes, usage.Resize.FormatNote())
	}
	return notes
}
