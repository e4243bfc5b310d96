package recommend_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/recommend"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestRecommendationThatEndsBursting(t *testing.T) {
	const manifest = "kind: Deployment\nmetadata: {name: llm}\nspec:\n  template:\n" +
		"    spec: {containers: [{name: main, resources: {limits: {berth.sh/vram: 16Gi, berth.sh/vram-min: 1Gi}}}]}\n"
	testCases := map[string]struct {
		dayCount      int
		expectedNote  string
		expectsChange bool
	}{
		"6 days of samples": {dayCount: 6, expectedNote: "would end bursting, so no change is suggested until there are 7 days"},
		"7 days of samples": {dayCount: 7, expectedNote: "applying it ends bursting", expectsChange: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			set := newWorkingSet(v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "llm"}, 9*size.Gi)
			set.Status.Limit = new(resource.MustParse("16Gi"))
			set.Status.Min = new(resource.MustParse("1Gi"))
			set.Status.RecommendedMin = new(resource.MustParse("9Gi"))
			set.Status.History.Days = slices.Repeat([]v1alpha1.DailyPeak{{Median: new(resource.MustParse("8Gi"))}}, testCase.dayCount)
			cluster := fakecluster.New(t, "nodes: [{name: n}]")
			cluster.Add(set)
			path := filepath.Join(t.TempDir(), "llm.yaml")
			fixture.RequireNoError(t, os.WriteFile(path, []byte(manifest), 0o600))

			report := clitest.NewFactory(cluster.Clients()).Execute(t, recommend.NewCommand)
			edits := clitest.NewFactory(cluster.Clients()).Execute(t, recommend.NewCommand, "-f", path)

			hasEdit := strings.Contains(edits.Stdout, "to 9Gi with a minimum of 9Gi, which ends bursting")
			fixture.RequireNoError(t, report.Err, edits.Err,
				fixture.CheckContains(report.Stdout, testCase.expectedNote),
				fixture.CheckValue("presence of the patch", strings.Contains(report.Stdout, " patch "), testCase.expectsChange),
				fixture.CheckValue("presence of the edit", hasEdit, testCase.expectsChange))
		})
	}
}
