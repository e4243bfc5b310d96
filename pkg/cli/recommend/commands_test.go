package recommend

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fixture"
)

func TestShellReadsWrappedPatchCommand(t *testing.T) {
	const maxWidth = 60
	recommendation := view.Recommendation{
		WorkingSet: &v1alpha1.WorkingSet{
			Namespace: "default",
			Spec:      v1alpha1.WorkingSetSpec{Container: "main"},
			Status:    v1alpha1.WorkingSetStatus{Limit: new((8 * size.Gi).Quantity())},
		},
		Owner:           v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "llm"},
		Workload:        "deployment/llm",
		RecommendedVRAM: 4416 * size.Mi,
	}

	lines := listCommandLines(recommendation, maxWidth)

	for _, line := range lines {
		fixture.RequireNoError(t, fixture.CheckValue("whether line "+line+" fits", len(line) <= maxWidth, true))
	}
	// The shell function replaces kubectl, and prints the arguments.
	script := "kubectl() { printf '%s|' \"$@\"; }\n" + strings.Join(lines, "\n")
	arguments, err := exec.CommandContext(t.Context(), "sh", "-c", script).Output()
	fixture.RequireNoError(t, err, fixture.CheckEqual(strings.Join(strings.Fields(string(arguments)), ""),
		"-n|default|patch|deployment/llm|-p="+recommendation.FormatPatch()+"|"))
}
