package recommend_test

import (
	"os"
	"path/filepath"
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

func TestRecommendEditsFiles(t *testing.T) {
	const manifest = "kind: Deployment\r\nmetadata: {name: llm}\r\nspec:\r\n  template:\r\n" +
		"    spec: {containers: [{name: main, resources: {limits: {berth.sh/vram: 8Gi}}}]} # a guess\r\n"
	testCases := map[string]struct {
		flags           []string
		expectedContent string
	}{
		"list only": {expectedContent: manifest},
		"in place":  {flags: []string{"--in-place"}, expectedContent: strings.Replace(manifest, "8Gi", "3Gi", 1)},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: n}]")
			for _, workloadName := range []string{"llm", "elsewhere"} {
				set := newWorkingSet(v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "Deployment", Name: workloadName}, 3*size.Gi)
				set.Status.Limit = new(resource.MustParse("8Gi"))
				cluster.Add(set)
			}
			path := filepath.Join(t.TempDir(), "llm.yaml")
			fixture.RequireNoError(t, os.WriteFile(path, []byte(manifest), 0o600))

			result := clitest.NewFactory(cluster.Clients()).Execute(t, recommend.NewCommand, append(testCase.flags, "-f", filepath.Dir(path))...)

			content, err := os.ReadFile(path)
			fixture.RequireNoError(t, result.Err, err,
				fixture.CheckValue("content", string(content), testCase.expectedContent),
				fixture.CheckContains(result.Stdout, `llm.yaml:5: deployment/llm in default, container "main": 8Gi to 3Gi`),
				fixture.CheckContains(result.Stderr, "deployment/elsewhere in default", "no file declares it"),
			)
		})
	}
}
