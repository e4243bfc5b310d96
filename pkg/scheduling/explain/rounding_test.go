package explain_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestDescribeProfileRounding(t *testing.T) {
	testCases := map[string]struct {
		limits   string
		expected []string
	}{
		"slightly above 3g.40gb": {
			limits: "vram=40Gi",
			expected: []string{`Container "main" was granted a 7g.80gb instance for its budget of 40Gi. ` +
				`With 512Mi less (berth.sh/vram: 39.5Gi) it would fit a 3g.40gb instance.`},
		},
		"slightly above 1g.10gb": {
			limits: "vram=10Gi",
			expected: []string{`Container "main" was granted a 1g.20gb instance for its budget of 10Gi. ` +
				`With 256Mi less (berth.sh/vram: 9.75Gi) it would fit a 1g.10gb instance.`},
		},
		"far above the smaller profile": {limits: "vram=60Gi"},
		"explicit profile":              {limits: "mig-7g.80gb=1"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := state.NewFromObjects(nil, fixture.NewCards(t, migH100), nil)
			pod := fixture.NewPod("p", testCase.limits)
			plan := allocatePod(t, cluster, pod)

			actual := explain.DescribeProfileRounding(cluster.Node(nodeName), parseRequest(t, pod), plan.Grants)

			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected notes (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestDescribeSMRounding(t *testing.T) {
	testCases := map[string]struct {
		limits   string
		expected []string
	}{
		"count that is rounded up": {
			limits: "vram=1Gi memory=1Gi sm=3",
			expected: []string{`Container "main" requested 3 SMs and was granted 4, ` +
				`the next partition size that card n-0-17000000-gpu allows.`},
		},
		"count that is a partition size": {limits: "vram=1Gi memory=1Gi sm=4"},
		"no partition":                   {limits: "vram=1Gi memory=1Gi"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := state.NewFromObjects(nil, fixture.NewCards(t, "orin-nano"), nil)
			pod := fixture.NewPod("p", testCase.limits)
			plan := allocatePod(t, cluster, pod)

			actual := explain.DescribeSMRounding(parseRequest(t, pod), plan.Grants)

			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected notes (-expected +actual):\n%s", diff)
			}
		})
	}
}
