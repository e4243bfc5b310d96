package budgetedit

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	deploymentFormat = "kind: Deployment\nmetadata: {name: llm}\n" +
		"spec: {selector: {}, template: {spec: {containers: [{name: main, resources: %s}]}}} # tuned\n"
	releaseFormat = "kind: HelmRelease\nmetadata: {name: llm, namespace: prod}\nspec: {values: {resources: %s}}\n"
	eightGi       = "{limits: {berth.sh/vram: 8Gi}}"
)

func newTarget(namespace, workload string, desired Budget) Target {
	return Target{
		Namespace: namespace,
		Kind:      "Deployment",
		Workload:  workload,
		Container: "main",
		Current:   Budget{VRAM: 8 * size.Gi},
		Desired:   desired,
	}
}

func TestApply(t *testing.T) {
	threeGi := Budget{VRAM: 3 * size.Gi}
	wholeCardTarget := newTarget("prod", "llm", threeGi)
	wholeCardTarget.Current = Budget{}
	testCases := map[string]struct {
		format                string
		resources             string
		targets               []Target
		expectedResources     string
		expectedNotFoundCount int
	}{
		"limit and request": {
			format:            deploymentFormat,
			resources:         "{limits: {berth.sh/vram: '8192Mi'}, requests: {berth.sh/vram: 8Gi}}",
			targets:           []Target{newTarget("prod", "llm", threeGi)},
			expectedResources: "{limits: {berth.sh/vram: '3Gi'}, requests: {berth.sh/vram: 3Gi}}",
		},
		"minimum": {
			format:            deploymentFormat,
			resources:         eightGi,
			targets:           []Target{newTarget("prod", "llm", Budget{VRAM: 8 * size.Gi, Min: size.Gi})},
			expectedResources: "{limits: {berth.sh/vram: 8Gi, berth.sh/vram-min: 1Gi}}",
		},
		"whole cards become a budget": {
			format:            deploymentFormat,
			resources:         "{limits: {berth.sh/gpu: 2, cpu: 1}}",
			targets:           []Target{wholeCardTarget},
			expectedResources: "{limits: {berth.sh/vram: 3Gi, berth.sh/cards: 2, cpu: 1}}",
		},
		"shared manifest gets the larger budget": {
			format:            deploymentFormat,
			resources:         eightGi,
			targets:           []Target{newTarget("test", "llm", threeGi), newTarget("prod", "llm", Budget{VRAM: 6 * size.Gi})},
			expectedResources: "{limits: {berth.sh/vram: 6Gi}}",
		},
		"shared manifest stays if one workload needs its limit": {
			format:            deploymentFormat,
			resources:         eightGi,
			targets:           []Target{newTarget("test", "llm", threeGi), newTarget("prod", "llm", Budget{VRAM: 8 * size.Gi})},
			expectedResources: eightGi,
		},
		"manifest differs from the cluster": {
			format:                deploymentFormat,
			resources:             "{limits: {berth.sh/vram: 20Gi}}",
			targets:               []Target{newTarget("prod", "llm", threeGi)},
			expectedResources:     "{limits: {berth.sh/vram: 20Gi}}",
			expectedNotFoundCount: 1,
		},
		"Deployment with a similar name": {
			format:                deploymentFormat,
			resources:             eightGi,
			targets:               []Target{newTarget("prod", "llm-eval", threeGi)},
			expectedResources:     eightGi,
			expectedNotFoundCount: 1,
		},
		"values of a release": {
			format:            releaseFormat,
			resources:         eightGi,
			targets:           []Target{newTarget("prod", "llm-server", threeGi)},
			expectedResources: "{limits: {berth.sh/vram: 3Gi}}",
		},
		"release in another namespace": {
			format:                releaseFormat,
			resources:             eightGi,
			targets:               []Target{newTarget("test", "llm", threeGi)},
			expectedResources:     eightGi,
			expectedNotFoundCount: 1,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			content := fmt.Sprintf(testCase.format, testCase.resources)
			tree, err := manifesttree.Load([]manifesttree.Input{{Path: "f.yaml", Content: []byte(content)}})
			RequireNoError(t, err)

			_, notFound := Apply(tree, testCase.targets)

			actual, err := tree.Files[0].Format()
			RequireNoError(t, err,
				CheckValue("text", actual, fmt.Sprintf(testCase.format, testCase.expectedResources)),
				CheckValue("count of targets that were not found", len(notFound), testCase.expectedNotFoundCount),
			)
		})
	}
}
