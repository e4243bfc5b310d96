package request_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func withResizeAnnotation(containerName, value string) []fixture.PodOption {
	return []fixture.PodOption{fixture.WithAnnotation(request.GetResizeKey(containerName), value)}
}

func TestParseElasticBudgets(t *testing.T) {
	cases := map[string]struct {
		limits             string
		options            []fixture.PodOption
		expectedVRAM       size.Bytes
		expectedBurstLimit size.Bytes
	}{
		"minimum": {
			limits:             "vram=8Gi vram-min=1Gi",
			expectedVRAM:       size.Gi,
			expectedBurstLimit: 8 * size.Gi,
		},
		"minimum equal to the limit": {
			limits:       "vram=8Gi vram-min=8192Mi",
			expectedVRAM: 8 * size.Gi,
		},
		"totals are divided among the cards": {
			limits:             "vram=8Gi vram-min=2Gi cards=2",
			expectedVRAM:       size.Gi,
			expectedBurstLimit: 4 * size.Gi,
		},
		"annotation on a fixed container": {
			limits:       "vram=8Gi cards=2",
			options:      withResizeAnnotation("main", "3Gi"),
			expectedVRAM: 1536 * size.Mi,
		},
		"annotation at the limit of a burstable container": {
			limits:             "vram=8Gi vram-min=1Gi",
			options:            withResizeAnnotation("main", "8Gi"),
			expectedVRAM:       8 * size.Gi,
			expectedBurstLimit: 8 * size.Gi,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("pod", tc.limits, tc.options...)

			podRequest := parseRequest(t, pod)

			actual := podRequest.ListCardRequests()[0]
			fixture.RequireNoError(t,
				fixture.CheckValue("VRAM", actual.VRAM, tc.expectedVRAM),
				fixture.CheckValue("BurstLimit", actual.BurstLimit, tc.expectedBurstLimit),
				fixture.CheckValue("HasOverride", actual.HasOverride, len(tc.options) > 0))
		})
	}
}

func TestParseRejectsInvalidElasticBudgets(t *testing.T) {
	const minimum = `container "main", limit berth.sh/vram-min: `
	const annotation = "annotation resize.berth.sh/main: "
	cases := map[string]struct {
		limits        string
		options       []fixture.PodOption
		expectedError string
	}{
		"minimum above the limit": {limits: "vram=8Gi vram-min=9Gi", expectedError: minimum + "9Gi is more than"},
		"minimum of zero":         {limits: "vram=8Gi vram-min=0", expectedError: minimum + "the minimum must be greater"},
		"minimum without a unit":  {limits: "vram=8Gi vram-min=2", expectedError: minimum + "2 bytes is under 1Mi"},
		"minimum without vram":    {limits: "vram-min=1Gi", expectedError: minimum + "berth.sh/vram is not set"},
		"minimum with gpu":        {limits: "gpu=1 vram-min=1Gi", expectedError: minimum + "the limit conflicts with berth.sh/gpu"},
		"minimum with MIG":        {limits: "mig-1g.10gb=1 vram-min=1Gi", expectedError: minimum + "the limit conflicts with"},
		"minimum on many cards":   {limits: "vram=8Gi vram-min=1Mi cards=2", expectedError: minimum + "the minimum on each of 2"},
		"annotation above the limit": {
			limits: "vram=8Gi", options: withResizeAnnotation("main", "9Gi"), expectedError: annotation + "9Gi is more than",
		},
		"annotation without a unit": {
			limits: "vram=8Gi", options: withResizeAnnotation("main", "4096"), expectedError: "such as 4096Mi",
		},
		"annotation of zero": {
			limits: "vram=8Gi", options: withResizeAnnotation("main", "0"), expectedError: annotation + "the budget must be",
		},
		"annotation with an exponent": {
			limits: "vram=8Gi", options: withResizeAnnotation("main", "1e-999999999"), expectedError: "is not a size",
		},
		"annotation on many cards": {
			limits: "vram=8Gi cards=2", options: withResizeAnnotation("main", "1Mi"), expectedError: "on each of 2 cards",
		},
		"annotation on a whole card": {
			limits: "gpu=1", options: withResizeAnnotation("main", "4Gi"), expectedError: "requests whole cards",
		},
		"annotation on a MIG instance": {
			limits: "mig-1g.10gb=1", options: withResizeAnnotation("main", "4Gi"), expectedError: "requests a MIG instance",
		},
		"annotation on an unknown container": {
			limits: "vram=8Gi", options: withResizeAnnotation("mian", "4Gi"), expectedError: `has no container "mian"`,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			_, err := request.Parse(fixture.NewPod("pod", tc.limits, tc.options...))

			fixture.RequireNoError(t, fixture.CheckErrorContains(err, tc.expectedError))
		})
	}
}

func TestSignatureDependsOnBurstLimit(t *testing.T) {
	signatures := map[request.Signature]bool{}
	for _, limits := range []string{"vram=1Gi", "vram=4Gi vram-min=1Gi", "vram=8Gi vram-min=1Gi"} {
		signatures[parseRequest(t, fixture.NewPod("pod", limits)).Signature()] = true
	}

	fixture.RequireNoError(t, fixture.CheckValue("count of distinct signatures", len(signatures), 3))
}
