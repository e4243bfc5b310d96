package plan_test

import (
	"encoding/json"
	"testing"

	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

const eightMIGCardsFleet = "nodes: [{name: dgx, cards: [{model: h100-80gb, count: 8, mig: true}]}]"

func TestComparisonScoresCatalogs(t *testing.T) {
	result := runOnFleet(t, eightMIGCardsFleet,
		"--mix=8Gi=3,3g.40gb", "--load=0.6", "--catalog=3g.40gb", "--catalog=4g.40gb,1g.10gb", "--output=json")

	var scores []simulate.CatalogScore
	fixture.RequireNoError(t, result.Err, json.Unmarshal([]byte(result.Stdout), &scores))
	// The first score is that of the current catalog.
	halfCardScore := scores[1]
	mixedScore := scores[2]
	if halfCardScore.RejectedPods < 2*mixedScore.RejectedPods {
		t.Errorf("3g.40gb alone rejects %v of the pods, expected at least twice %v",
			halfCardScore.RejectedPods, mixedScore.RejectedPods)
	}
	if halfCardScore.RoundedUp < 0.5 {
		t.Errorf("3g.40gb alone rounds up %v of the granted memory, expected at least 0.5", halfCardScore.RoundedUp)
	}
	if halfCardScore.StrandedMemory != 0 || halfCardScore.StrandedCompute == 0 {
		t.Errorf("3g.40gb alone has the score %+v, expected only compute slices to be stranded", halfCardScore)
	}
	if mixedScore.StrandedMemory == 0 {
		t.Error("4g.40gb with 1g.10gb strands no memory slices, expected some")
	}
}

func TestComparisonDerivesMixFromManifests(t *testing.T) {
	manifest := formatWorkload("apps/v1", "Deployment", "d", "berth.sh/mig-7g.80gb: 1")

	result := runOnFleet(t, migFleet, "-f", writeFile(t, manifest), "--catalog=1g.10gb")

	fixture.RequireNoError(t, result.Err, fixture.CheckContains(clitest.CollapseWhitespace(result.Stdout),
		"CATALOG PODS REJECTED VRAM REJECTED ROUNDED UP STRANDED MEMORY STRANDED COMPUTE (current)",
		"1g.10gb 100.0% 100.0%",
		"Simulated on 1 of 1 card in MIG mode"))
}

func TestComparisonRejectsInvalidFlags(t *testing.T) {
	wholeCardManifest := writeFile(t, formatWorkload("apps/v1", "Deployment", "d", "berth.sh/gpu: 1"))
	testCases := map[string]struct {
		args          []string
		expectedError string
	}{
		"unknown profile in a catalog": {
			args:          []string{"--mix=8Gi", "--catalog=3g.41gb"},
			expectedError: `no card has the MIG profile "3g.41gb"`,
		},
		"unknown profile in the mix": {
			args:          []string{"--mix=large"},
			expectedError: `the budget is not a size such as 8Gi, and no card has the MIG profile "large"`,
		},
		"budget without a unit": {
			args:          []string{"--mix=8=1"},
			expectedError: "write the unit",
		},
		"weight that is not a number": {
			args:          []string{"--mix=8Gi=NaN"},
			expectedError: "the weight must be a positive number",
		},
		"load that is not a number": {
			args:          []string{"--mix=8Gi", "--load=NaN"},
			expectedError: "must be between 0.01 and 10",
		},
		"no demand": {
			args:          []string{"--catalog=3g.40gb"},
			expectedError: "needs demand",
		},
		"demand for whole cards": {
			args:          []string{"--catalog=3g.40gb", "-f", wholeCardManifest},
			expectedError: "deployment/d: a request for whole cards has no size",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			runOnFleet(t, migFleet, testCase.args...).RequireError(t, testCase.expectedError)
		})
	}
}

func TestMixOnSharedCards(t *testing.T) {
	const mixedFleet = "nodes: [{name: n, cards: [{model: h100-80gb, mig: true}, {model: l4, count: 2}]}]"
	testCases := map[string]struct {
		fleet           string
		args            []string
		expectedPhrases []string
	}{
		"only shared cards":          {arcFleet, []string{"--mix=2Gi=3,5Gi"}, []string{"COMPUTE (shared) ", "Simulated on 2 of 2 shared cards,"}},
		"a budget that fits no card": {arcFleet, []string{"--mix=20Gi"}, []string{"(shared) 100.0% 100.0%"}},
		"both modes": {
			mixedFleet, []string{"--mix=8Gi"},
			[]string{"(current)", "(shared)", "1 of 1 card in MIG mode, and separately on 2 of 2 shared cards"},
		},
		"catalogs apply only to MIG cards": {mixedFleet, []string{"--mix=8Gi", "--catalog=1g.10gb"}, []string{"in MIG mode, initially"}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result := runOnFleet(t, testCase.fleet, testCase.args...)
			fixture.RequireNoError(t, result.Err, fixture.CheckContains(clitest.CollapseWhitespace(result.Stdout), testCase.expectedPhrases...))
		})
	}
	runOnFleet(t, arcFleet, "--mix=2Gi", "--catalog=1g.10gb").RequireError(t, "--catalog needs cards in MIG mode")
	runOnFleet(t, "nodes: [{name: cpu}]", "--mix=2Gi").RequireError(t, "there is no card")
}
