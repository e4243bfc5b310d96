package cards_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/cli/cards"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestCardsByGroup(t *testing.T) {
	const columns = " NODES CARDS EMPTY TENANTS GRANTED USED FREE MAX-FREE NOTES"
	const arcRow = " 2 2 0 3 7Gi/23.9Gi ? 16.3Gi 10.6Gi"
	const dgxRow = " 1 1 1 0 0/79.6Gi ? 79.3Gi 79.3Gi"
	const totalRow = "TOTAL 3 3 1 3 7Gi/103.5Gi ? 95.7Gi 79.3Gi"
	const namespaceHeader = "NAMESPACE NODES CARDS TENANTS GRANTED USED NOTES"
	testCases := map[string]struct {
		args          []string
		namespace     string
		expectedLines []string
		expectedError string
	}{
		"pool": {
			args:          []string{"--by=pool"},
			expectedLines: []string{"POOL" + columns, "<none>" + dgxRow, "inference" + arcRow, totalRow},
		},
		"label of a node": {
			args:          []string{"--by=label=team"},
			expectedLines: []string{"TEAM" + columns, "<none>" + arcRow, "research" + dgxRow, totalRow},
		},
		"label of a card": {
			args:          []string{"--by=label=berth.sh/vendor", "--no-headers"},
			expectedLines: []string{"intel" + arcRow, "nvidia" + dgxRow},
		},
		"namespaces that share a card": {
			args:          []string{"--by=namespace"},
			expectedLines: []string{namespaceHeader, "default 1 1 1 4Gi ?", "speech 2 2 2 3Gi ?"},
		},
		"one namespace": {
			args:          []string{"--by=namespace"},
			namespace:     "default",
			expectedLines: []string{namespaceHeader, "default 1 1 1 4Gi ?"},
		},
		"JSON": {
			args:          []string{"--by=pool", "-o=jsonpath={.groups[1].name} {.groups[1].cards}"},
			expectedLines: []string{"inference 2"},
		},
		"unknown grouping": {
			args:          []string{"--by=workload"},
			expectedError: `--by: "workload" is not one of model, pool, namespace and label=KEY`,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, `nodes:
- {name: arc, count: 2, labels: {pool: inference}, cards: [arc-b580]}
- {name: dgx, labels: {team: research}, cards: [h100-80gb]}`)
			cluster.Add(fixture.NewNodePool(t, "inference", "{model: arc-b580}"))
			cluster.AddTenant(fixture.NewPod("llm", "vram=4Gi"), arcCard, 4*size.Gi)
			cluster.AddTenant(fixture.NewPod("asr", "vram=2Gi", fixture.WithNamespace("speech")), arcCard, 2*size.Gi)
			cluster.AddTenant(fixture.NewPod("tts", "vram=1Gi", fixture.WithNamespace("speech")), "arc-1-0000-03-00-0", size.Gi)
			f := clitest.NewFactory(cluster.Clients())
			f.ExplicitNamespace = testCase.namespace

			result := f.Execute(t, cards.NewCommand, testCase.args...)

			result.RequireError(t, testCase.expectedError)
			if diff := cmp.Diff(testCase.expectedLines, clitest.SplitLines(result.Stdout)); diff != "" && testCase.expectedError == "" {
				t.Errorf("unexpected output (-expected +actual):\n%s", diff)
			}
		})
	}
}
