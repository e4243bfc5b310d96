package cli

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/cards"
	"github.com/berth-sh/berth/pkg/cli/doctor"
	"github.com/berth-sh/berth/pkg/cli/explain"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/cli/internal/usagetable"
	"github.com/berth-sh/berth/pkg/cli/plan"
	"github.com/berth-sh/berth/pkg/cli/recommend"
	"github.com/berth-sh/berth/pkg/cli/repack"
	"github.com/berth-sh/berth/pkg/cli/version"
	"github.com/berth-sh/berth/pkg/view"
)

// Output is a document that --output json prints.
type Output struct {
	// Name identifies the document's schema.
	Name string
	// Commands says which command lines print the document.
	Commands string
	Type     reflect.Type
}

// ListOutputs returns every document that the verbs print. The JSON Schema in the reference is generated from it.
func ListOutputs() []Output {
	return []Output{
		{Name: "CardList", Commands: "`cards`", Type: reflect.TypeFor[cards.CardList]()},
		{Name: "ContainerUsageList", Commands: "`top`, and `cards` for a tenant", Type: reflect.TypeFor[usagetable.ContainerUsageList]()},
		{Name: "UsageReport", Commands: "`usage`", Type: reflect.TypeFor[view.UsageReport]()},
		{Name: "ChargebackReport", Commands: "`usage` with `--since` or `--month`", Type: reflect.TypeFor[view.ChargebackReport]()},
		{Name: "RecommendationList", Commands: "`recommend`", Type: reflect.TypeFor[recommend.RecommendationList]()},
		{Name: "PodExplanation", Commands: "`explain POD`", Type: reflect.TypeFor[explain.PodExplanation]()},
		{Name: "PodExplanationList", Commands: "`explain` with any other arguments", Type: reflect.TypeFor[explain.PodExplanationList]()},
		{Name: "WorkerJobExplanation", Commands: "`explain job/NAME` for a worker's Job", Type: reflect.TypeFor[view.WorkerJobExplanation]()},
		{Name: "PlanReport", Commands: "`plan`", Type: reflect.TypeFor[plan.PlanReport]()},
		{Name: "CatalogReports", Commands: "`plan --mix`", Type: reflect.TypeFor[[]plan.CatalogReport]()},
		{Name: "RepackReports", Commands: "`repack`", Type: reflect.TypeFor[[]repack.RepackReport]()},
		{Name: "DiagnosticsReport", Commands: "`doctor`", Type: reflect.TypeFor[doctor.DiagnosticsReport]()},
		{Name: "VersionReport", Commands: "`version`", Type: reflect.TypeFor[version.VersionReport]()},
		{Name: "ChangedCards", Commands: "`cordon`, `uncordon`, `drain` and `release`", Type: reflect.TypeFor[printers.List[v1alpha1.GPUCard]]()},
		{Name: "ChangedPods", Commands: "`resize`", Type: reflect.TypeFor[printers.List[corev1.Pod]]()},
	}
}
