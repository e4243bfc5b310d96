package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

const (
	rowsPerPage = 50
	// groupParameter is "workload" to list the workloads of all namespaces.
	groupParameter = "by"
	// idleParameter is set to show only rows with an idle pod.
	idleParameter = "idle"
)

type usageContent struct {
	Location location
	// Namespace is empty if the page covers all namespaces.
	Namespace string
	// IsRestricted is set if the user may read only Namespace.
	IsRestricted bool
	IsByWorkload bool
	Total        view.UsageTotals
	Table        usageTable
	Pagination   pagination
	// PendingPods is set only with Namespace.
	PendingPods pendingPodList
}

// usageTable is rows of a usage report, whose bars have one scale.
type usageTable struct {
	Rows []view.UsageRow
	// Scale is the VRAM that a full bar stands for.
	Scale size.Bytes
}

func newUsageTable(rows []view.UsageRow) usageTable {
	table := usageTable{Rows: rows}
	for _, row := range rows {
		table.Scale = max(table.Scale, row.GrantedVRAM, ptr.Deref(row.UsedVRAM, 0))
	}
	return table
}

func (s *Server) buildUsagePage(ctx context.Context, request *http.Request) (page, error) {
	usage, err := s.reports.getUsage(ctx)
	if err != nil {
		return page{}, err
	}
	current := newLocation(request.URL)
	content := usageContent{
		Location:     current,
		Namespace:    cmp.Or(current.Get(namespaceParameter), usage.namespace),
		IsRestricted: usage.namespace != "",
	}
	if content.IsRestricted && content.Namespace != usage.namespace {
		return page{}, newNamespaceForbiddenError(content.Namespace, usage.namespace)
	}
	content.IsByWorkload = content.Namespace != "" || current.Get(groupParameter) == "workload"
	content.Total = findNamespaceTotals(usage.report.byNamespace, content.Namespace)

	report := usage.report.byNamespace
	if content.IsByWorkload {
		report = usage.report.byWorkload
	}
	rows := filterUsageRows(report.Items, content.Namespace, current)
	sortUsageRows(rows, current.Get(sortParameter))
	rows, content.Pagination = paginate(rows, current, rowsPerPage)
	content.Table = newUsageTable(rows)

	if content.Namespace != "" {
		content.PendingPods, err = s.readPendingPodPanel(ctx, content.Namespace)
		if err != nil {
			return page{}, err
		}
	}
	return page{Template: "usage", Title: cmp.Or(content.Namespace, "Usage"), Section: sectionUsage, Content: content}, nil
}

// findNamespaceTotals returns the totals of one namespace, or of all if namespace is empty.
func findNamespaceTotals(byNamespace *view.UsageReport, namespace string) view.UsageTotals {
	if namespace == "" {
		return byNamespace.Total
	}
	for _, row := range byNamespace.Items {
		if row.Namespace == namespace {
			return row.UsageTotals
		}
	}
	return view.UsageTotals{}
}

func filterUsageRows(rows []view.UsageRow, namespace string, current location) []view.UsageRow {
	search := parseSearchTerms(current.Get(searchParameter))
	requiresIdlePod := current.Get(idleParameter) != ""
	var matches []view.UsageRow
	for _, row := range rows {
		if namespace != "" && row.Namespace != namespace {
			continue
		}
		if requiresIdlePod && ptr.Deref(row.IdleVRAM, 0) == 0 {
			continue
		}
		if search.matches(row.Namespace, row.Workload) {
			matches = append(matches, row)
		}
	}
	return matches
}

// sortUsageRows orders rows, which are sorted by waste, by the value of the sort parameter.
func sortUsageRows(rows []view.UsageRow, sortKey string) {
	switch sortKey {
	case "granted":
		slices.SortStableFunc(rows, func(a, b view.UsageRow) int { return cmp.Compare(b.GrantedVRAM, a.GrantedVRAM) })
	case "reclaimable":
		slices.SortStableFunc(rows, func(a, b view.UsageRow) int {
			return cmp.Compare(ptr.Deref(b.ReclaimableVRAM, 0), ptr.Deref(a.ReclaimableVRAM, 0))
		})
	case "name":
		slices.SortStableFunc(rows, func(a, b view.UsageRow) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload))
		})
	}
}
