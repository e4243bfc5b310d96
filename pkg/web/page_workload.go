package web

import (
	"context"
	"net/http"
	"slices"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

type workloadContent struct {
	Namespace string
	Workload  string
	// Usage is nil if the workload has no pod on a card.
	Usage *view.UsageRow
	// Containers is empty until the workload has been measured.
	Containers []containerHistory
}

// containerHistory is the history of one container, and what is recommended for it.
type containerHistory struct {
	view.Recommendation
	PeakVRAM    size.Bytes
	DailyChart  chart
	HourlyChart chart
	// Change is the text to copy, or empty if the limits should stay.
	Change string
	// ContextName is the kubeconfig context that Change is meant for.
	ContextName string
}

func (s *Server) buildWorkloadPage(ctx context.Context, request *http.Request) (page, error) {
	content := workloadContent{Namespace: request.PathValue("namespace"), Workload: request.PathValue("workload")}
	usage, err := s.reports.getUsage(ctx)
	if err != nil {
		return page{}, err
	}
	if usage.namespace != "" && content.Namespace != usage.namespace {
		return page{}, newNamespaceForbiddenError(content.Namespace, usage.namespace)
	}
	rows := usage.report.byWorkload.Items
	rowIndex := slices.IndexFunc(rows, func(row view.UsageRow) bool {
		return row.Namespace == content.Namespace && row.Workload == content.Workload
	})
	if rowIndex >= 0 {
		content.Usage = &rows[rowIndex]
	}

	recommendations, err := s.reports.recommendations.get(ctx, content.Namespace)
	if err != nil {
		return page{}, err
	}
	for _, recommendation := range recommendations {
		if recommendation.Workload == content.Workload {
			content.Containers = append(content.Containers, newContainerHistory(recommendation, s.options.ContextName))
		}
	}
	if content.Usage == nil && len(content.Containers) == 0 {
		return page{}, newNotFoundError("A GPU workload %s in namespace %s", content.Workload, content.Namespace)
	}
	return page{Template: "workload", Title: content.Workload, Section: sectionUsage, Content: content}, nil
}

func newContainerHistory(recommendation view.Recommendation, contextName string) containerHistory {
	history := containerHistory{
		Recommendation: recommendation,
		PeakVRAM:       size.FromQuantity(&recommendation.WorkingSet.Status.Peak),
		DailyChart:     newDailyChart(recommendation),
		HourlyChart:    newHourlyChart(recommendation),
		ContextName:    contextName,
	}
	if recommendation.ShouldChangeLimit {
		// A line break in an owner's name would end a shell comment.
		history.Change = display.EscapeControls(recommendation.FormatLimitChange())
	}
	return history
}
