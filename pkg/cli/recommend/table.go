package recommend

import (
	"slices"
	"strconv"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

// rangeSeparator is written between a minimum and a limit.
const rangeSeparator = "-"

func newTable(recommendations []view.Recommendation, showNamespace bool) *printers.Table {
	hasWatts := slices.ContainsFunc(recommendations, func(recommendation view.Recommendation) bool {
		return recommendation.PeakWatts > 0 || recommendation.WorkingSet.Status.Watts > 0
	})
	table := printers.NewTable(
		printers.Column{Name: "NAMESPACE", IsHidden: !showNamespace},
		printers.Column{Name: "WORKLOAD"},
		printers.Column{Name: "CONTAINER", DropOrder: 4},
		printers.Column{Name: "PODS", DropOrder: 1},
		printers.Column{Name: "LIMIT"},
		printers.Column{Name: "PEAK", DropOrder: 5},
		printers.Column{Name: "RECOMMENDED"},
		printers.Column{Name: "RECLAIM"},
		printers.Column{Name: "CONFIDENCE", DropOrder: 3},
		printers.Column{Name: "REASON", DropOrder: 2},
		printers.Column{Name: "WATTS", IsHidden: !hasWatts, DropOrder: 6},
		printers.Column{Name: "PEAK-WATTS", IsHidden: !hasWatts, IsWideOnly: true},
		printers.Column{Name: "RECOMMENDED-WATTS", IsHidden: !hasWatts, DropOrder: 7},
	)
	for _, recommendation := range recommendations {
		set := recommendation.WorkingSet
		table.AddRow(
			set.Namespace,
			recommendation.Workload,
			set.Spec.Container,
			strconv.Itoa(int(set.Status.Replicas)),
			formatDeclared(set),
			formatPeak(set),
			formatRecommended(recommendation),
			printers.FormatBytes(recommendation.ReclaimableVRAM),
			string(set.Status.Confidence),
			recommendation.Reason,
			formatWatts(set.Status.Watts, printers.None),
			formatWatts(recommendation.PeakWatts, printers.Unknown),
			formatWatts(recommendation.RecommendedWatts, printers.Unknown),
		)
	}
	return table
}

// newFooter returns the text below the table: notes, the reclaimable total, and the commands that change the limits.
func newFooter(recommendations []view.Recommendation, showNamespace bool, printFlags *printers.Flags) *printers.Text {
	var commands []string
	var totalReclaimable size.Bytes
	for _, recommendation := range recommendations {
		totalReclaimable += recommendation.ReclaimableVRAM
		if recommendation.ShouldChangeLimit {
			commands = append(commands, listCommandLines(recommendation, printFlags.MaxWidth())...)
		}
	}
	footer := &printers.Text{}
	footer.AddParagraph(formatNotes(recommendations, showNamespace, printFlags.IsWide())...)
	if totalReclaimable > 0 {
		footer.AddParagraph(totalReclaimable.String() + " can be reclaimed in total.")
	}
	if len(commands) > 0 {
		footer.AddParagraph("If Flux or Argo CD manages the workloads, add -f DIRECTORY --in-place to edit their manifests.")
		footer.AddParagraph("To apply the recommendations, which replaces the pods:")
		for _, line := range commands {
			footer.AddVerbatimLine(line)
		}
	}
	return footer
}

// formatWatts returns zeroCell if watts is 0.
func formatWatts(watts int32, zeroCell string) string {
	if watts == 0 {
		return zeroCell
	}
	return strconv.Itoa(int(watts))
}

// formatDeclared returns the container's limit, preceded by its minimum if it has one.
func formatDeclared(set *v1alpha1.WorkingSet) string {
	limit := printers.FormatBytes(size.FromQuantity(set.Status.Limit))
	if set.Status.Min == nil {
		return limit
	}
	return printers.FormatBytes(size.FromQuantity(set.Status.Min)) + rangeSeparator + limit
}

// formatRecommended returns the recommended limit, preceded by the recommended minimum if there is one.
func formatRecommended(recommendation view.Recommendation) string {
	switch {
	case recommendation.RecommendedVRAM == 0:
		return printers.None
	case recommendation.RecommendedMin == 0:
		return recommendation.RecommendedVRAM.String()
	default:
		return recommendation.RecommendedMin.String() + rangeSeparator + recommendation.RecommendedVRAM.String()
	}
}

func formatPeak(set *v1alpha1.WorkingSet) string {
	return printers.FormatBytes(size.FromQuantity(&set.Status.Peak))
}
