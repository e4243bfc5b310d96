package cards

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/view"
)

// readGroups returns the groups of --by, or nil if the flag is not set. Unless namespace is empty, the groups of other
// namespaces are omitted.
func (o *Options) readGroups(ctx context.Context, nodes []view.Node, namespace string) ([]view.GroupSummary, error) {
	if o.By == "" {
		return nil, nil
	}
	groups, err := o.reader.SummarizeCardGroups(ctx, nodes, o.grouping)
	if o.grouping.By == view.ByNamespace && namespace != metav1.NamespaceAll {
		groups = slices.DeleteFunc(groups, func(group view.GroupSummary) bool { return group.Name != namespace })
	}
	return groups, err
}

// printGroups prints the summary of --by. Without headers, it has no total.
func (o *Options) printGroups(out io.Writer, nodes []view.Node, groups []view.GroupSummary) error {
	var total *view.CardTotals
	if o.PrintFlags.HasHeaders() {
		total = new(view.SummarizeCards(nodes).Total)
	}
	return o.PrintFlags.PrintTable(out, newGroupTable(o.grouping, groups, total))
}

// newGroupTable returns a row for each group. It adds total if there are several groups, unless total is nil or the
// groups are namespaces, which share cards.
func newGroupTable(grouping view.UsageGrouping, groups []view.GroupSummary, total *view.CardTotals) *printers.Table {
	header := string(grouping.By)
	if grouping.By == view.ByLabel {
		header = grouping.LabelKey
	}
	missingName := printers.None
	if grouping.By == view.ByModel {
		missingName = printers.Unknown
	}
	table := newSummaryTable(strings.ToUpper(header), grouping.By != view.ByNamespace)
	for _, group := range groups {
		table.addRow(cmp.Or(group.Name, missingName), group.CardTotals)
	}
	if len(groups) > 1 && total != nil && table.showsCapacity {
		table.addRow("TOTAL", *total)
	}
	return table.Table
}
