package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// PlanReport says where the pods of each workload would run, and what capacity would remain.
type PlanReport struct { //nolint:revive // The name is the report's kind.
	metav1.TypeMeta `json:",inline"`
	simulate.Plan   `json:",inline"`
	// NodeNeeds is set with --pool, or if the manifests have a GPUNodePool.
	NodeNeeds *NodeNeeds `json:"nodeNeeds,omitempty"`
}

// CatalogReport is the result of simulating one catalog. The output is an array of them, with the current catalog first.
type CatalogReport struct {
	metav1.TypeMeta       `json:",inline"`
	simulate.CatalogScore `json:",inline"`
}

// listSortKeys returns keys for the workloads of a PlanReport, and for CatalogReports.
func listSortKeys() printers.SortKeys {
	return printers.SortKeys{
		"workload":      ".name",
		"unschedulable": ".refused",
		"rejected":      ".refusedPods",
	}
}
