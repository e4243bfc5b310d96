package main

import (
	"fmt"
	"strings"

	"github.com/berth-sh/berth/pkg/kube/metrics"
)

func renderMetricsPage() string {
	page := &strings.Builder{}
	page.WriteString("# Metrics\n\n[Monitoring](../operations/monitoring.md) explains how to scrape these metrics.\n")
	writeMetricsTable(page, "berth-agent", metrics.NewAgent().Set)
	writeMetricsTable(page, "berth-controller", metrics.NewController().Set)
	writeMetricsTable(page, "berth-controller, by namespace", metrics.NewUsage().Set)
	writeMetricsTable(page, "berth-scheduler", metrics.NewScheduler().Set)
	return page.String()
}

func writeMetricsTable(page *strings.Builder, component string, set *metrics.Set) {
	fmt.Fprintf(page, "\n## %s\n\n| Metric | Labels | Meaning |\n|---|---|---|\n", component)
	for _, metric := range set.Metrics {
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", metric.Name, strings.Join(metric.Labels, ", "), metric.Help)
	}
}
