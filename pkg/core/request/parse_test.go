package request_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/test/fixture"
)

func parseRequest(t *testing.T, pod *corev1.Pod) *request.Request {
	t.Helper()
	podRequest, err := request.Parse(pod)
	fixture.RequireNoError(t, err)
	return podRequest
}

// describeCardRequests returns "<container> <size>[ <role>]" for each card request, or nil for a nil request.
func describeCardRequests(podRequest *request.Request) []string {
	if podRequest == nil {
		return nil
	}
	descriptions := []string{}
	for _, cardRequest := range podRequest.ListCardRequests() {
		description := cardRequest.Container
		switch cardRequest.Kind {
		case request.KindWholeCard:
			description += " whole-card"
		case request.KindMIGInstance:
			description += " " + cardRequest.Profile
		case request.KindSharedVRAM:
			description += " " + cardRequest.VRAM.ExactString()
		}
		if cardRequest.Lifetime.Role != grant.RoleApp {
			description += " " + string(cardRequest.Lifetime.Role)
		}
		descriptions = append(descriptions, description)
	}
	return descriptions
}

func TestParse(t *testing.T) {
	testCases := map[string]struct {
		limits   string
		options  []fixture.PodOption
		expected []string
	}{
		"annotations of a pod without a card request are ignored": {
			limits:  "cpu=1 nvidia.com/gpu=1 gpu=0",
			options: []fixture.PodOption{fixture.WithAnnotation("berth.sh/typo", "true")},
		},
		"budget with known and subdomain annotations": {
			limits: "vram=7100M watts=9",
			options: []fixture.PodOption{
				fixture.WithAnnotation("berth.sh/right-size", "auto"),
				fixture.WithAnnotation("sandbox.berth.sh/vram-used", "1Gi"),
			},
			expected: []string{"main 7100M"},
		},
		"budget divided among cards": {
			limits:   "vram=8Gi cards=2",
			expected: []string{"main 4Gi", "main 4Gi"},
		},
		"whole cards with a copied grant": {
			limits:   "gpu=2",
			options:  []fixture.PodOption{fixture.WithAnnotation("berth.sh/grant", "copied")},
			expected: []string{"main whole-card", "main whole-card"},
		},
		"larger MIG profile is first": {
			limits:   "mig-1g.10gb.me=1 mig-3g.40gb=1",
			expected: []string{"main 3g.40gb", "main 1g.10gb+me"},
		},
		"MIG variants get the driver's names": {
			limits:   "mig-1g.24gb.me.all=1 mig-1g.24gb-me=1",
			expected: []string{"main 1g.24gb-me", "main 1g.24gb+me.all"},
		},
		"sidecars are first and then the largest phase": {
			limits: "vram=1Gi",
			options: []fixture.PodOption{
				fixture.WithContainer("second", "vram=5Gi"),
				fixture.WithInitContainer("setup", "vram=9Gi"),
				fixture.WithSidecar("proxy", "vram=2Gi"),
			},
			expected: []string{"proxy 2Gi sidecar", "setup 9Gi init", "second 5Gi", "main 1Gi"},
		},
		"same card allows a whole card in an init container": {
			limits:   "vram=1Gi",
			options:  []fixture.PodOption{fixture.WithInitContainer("setup", "gpu=1"), fixture.MarkSameCard},
			expected: []string{"setup whole-card init", "main 1Gi"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := parseRequest(t, fixture.NewPod("p", testCase.limits, testCase.options...))
			if diff := cmp.Diff(testCase.expected, describeCardRequests(actual)); diff != "" {
				t.Errorf("unexpected card requests (-expected +actual):\n%s", diff)
			}
		})
	}
}

// requireValidationError requires Parse to reject pod with a Field and a Fix that contain the given substrings.
func requireValidationError(t *testing.T, pod *corev1.Pod, expectedField, expectedFix string) {
	t.Helper()
	podRequest, err := request.Parse(pod)
	validationErr, isValidationErr := errors.AsType[*request.ValidationError](err)
	if podRequest != nil || !isValidationErr {
		t.Fatalf("Parse() = %v, %v; expected only a ValidationError", describeCardRequests(podRequest), err)
	}
	fixture.RequireNoError(t,
		fixture.CheckContains(validationErr.Field, expectedField),
		fixture.CheckContains(validationErr.Fix, expectedFix),
	)
}

func TestParseRejectsInvalidLimits(t *testing.T) {
	const vramSuggestion = "did you mean berth.sh/vram?"
	testCases := map[string]struct {
		limits string
		field  string
		fix    string
	}{
		"MiB without a unit":      {limits: "vram=4096", field: "berth.sh/vram", fix: "4096Mi"},
		"GiB without a unit":      {limits: "vram=8", field: "berth.sh/vram", fix: "8Gi"},
		"zero budget":             {limits: "vram=0", field: "berth.sh/vram", fix: "4Gi"},
		"budget above maximum":    {limits: "vram=1e30", field: "berth.sh/vram", fix: "check the unit"},
		"budget and whole card":   {limits: "vram=1Gi gpu=1", field: "berth.sh/gpu", fix: "keep one"},
		"budget and instance":     {limits: "vram=1Gi mig-1g.10gb=1", field: "berth.sh/vram", fix: "keep one"},
		"whole card and instance": {limits: "gpu=1 mig-1g.10gb=1", field: "berth.sh/gpu", fix: "keep one"},
		"cards without a budget":  {limits: "cards=2", field: "berth.sh/cards", fix: "add berth.sh/vram"},
		"zero cards":              {limits: "vram=1Gi cards=0", field: "berth.sh/cards", fix: "1 or more"},
		"under 1Mi per card":      {limits: "vram=1Mi cards=2", field: "berth.sh/vram", fix: "total"},
		"size as a count":         {limits: "gpu=8Gi", field: "berth.sh/gpu", fix: "whole number"},
		"fractional count":        {limits: "gpu=500m", field: "berth.sh/gpu", fix: "whole number"},
		"count above maximum":     {limits: "mig-1g.10gb=1e30", field: "berth.sh/mig-1g.10gb", fix: "whole number"},
		"watts without a card":    {limits: "watts=9", field: "berth.sh/watts", fix: "add berth.sh/vram"},
		"SMs of a whole card":     {limits: "gpu=1 sm=4", field: "berth.sh/sm", fix: "add berth.sh/vram"},
		"zero SMs":                {limits: "vram=1Gi sm=0", field: "berth.sh/sm", fix: "such as 4"},
		"SMs on two cards":        {limits: "vram=2Gi cards=2 sm=4", field: "berth.sh/sm", fix: "remove berth.sh/cards"},
		"invalid profile":         {limits: "mig-large=1", field: "berth.sh/mig-large", fix: "berth.sh/mig-3g.40gb"},
		"missing letter":          {limits: "vrm=1Gi", field: "berth.sh/vrm", fix: vramSuggestion},
		"uppercase name":          {limits: "VRAM=1Gi", field: "berth.sh/VRAM", fix: vramSuggestion},
		"plural name":             {limits: "gpus=1", field: "berth.sh/gpus", fix: "did you mean berth.sh/gpu?"},
		"no similar name":         {limits: "gpumem=1Gi", field: "berth.sh/gpumem", fix: "use one of berth.sh/vram"},
		"wrong top-level domain":  {limits: "berth.io/vram=1Gi", field: "berth.io/vram", fix: vramSuggestion},
		"transposed domain":       {limits: "breth.sh/vram=1Gi", field: "breth.sh/vram", fix: vramSuggestion},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			requireValidationError(t, fixture.NewPod("p", testCase.limits), testCase.field, testCase.fix)
		})
	}
}

func TestParseRejectsInvalidAnnotations(t *testing.T) {
	testCases := map[string]struct {
		limits      string
		key         string
		value       string
		expectedFix string
	}{
		"limit as an annotation":            {key: "berth.sh/vram", value: "1Gi", expectedFix: "resources.limits"},
		"misspelled limit as an annotation": {key: "berth.sh/vrma", value: "1Gi", expectedFix: "resources.limits"},
		"required plugins are not a list": {
			limits:      "gpu=1",
			key:         "required-plugins.noderesource.dev",
			value:       "logger",
			expectedFix: `["logger"]`,
		},
		"misspelled key": {
			limits:      "vram=1Gi",
			key:         "berth.sh/preemptable",
			value:       "true",
			expectedFix: "did you mean berth.sh/preemptible?",
		},
		"invalid preemptible":    {limits: "vram=1Gi", key: "berth.sh/preemptible", value: "yes", expectedFix: `"true"`},
		"invalid right-size":     {limits: "vram=1Gi", key: "berth.sh/right-size", value: "on", expectedFix: `"auto"`},
		"invalid deadline-bound": {limits: "vram=1Gi", key: "berth.sh/deadline-bound", value: "soon", expectedFix: "true"},
		"invalid interconnect":   {limits: "gpu=2", key: "berth.sh/interconnect", value: "NVLink", expectedFix: "nvlink, pcie-switch or numa"},
		"invalid preference":     {limits: "gpu=2", key: "berth.sh/card-preference", value: "berth.sh/vram-gib>=40", expectedFix: "berth.sh/vram-gib>39"},
		"invalid selector": {
			limits:      "vram=1Gi",
			key:         "berth.sh/card-selector",
			value:       "model in (a",
			expectedFix: "berth.sh/vendor=intel",
		},
		"selector is too long": {
			limits:      "vram=1Gi",
			key:         "berth.sh/card-selector",
			value:       strings.Repeat("a,", 3000),
			expectedFix: "label the GPUCards",
		},
		"same card with two cards": {
			limits:      "vram=2Gi cards=2",
			key:         "berth.sh/same-card",
			value:       "true",
			expectedFix: "remove",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("p", testCase.limits, fixture.WithAnnotation(testCase.key, testCase.value))
			requireValidationError(t, pod, "annotation "+testCase.key, testCase.expectedFix)
		})
	}
}

func TestParseValidatesAllContainers(t *testing.T) {
	testCases := map[string]struct {
		pod           *corev1.Pod
		expectedField string
		expectedFix   string
	}{
		"invalid init container": {
			pod:           fixture.NewPod("p", "", fixture.WithInitContainer("setup", "vram=4k")),
			expectedField: `"setup"`,
			expectedFix:   "4000Mi",
		},
		"too many cards in total": {
			pod:           fixture.NewPod("p", "gpu=64", fixture.WithContainer("second", "gpu=1")),
			expectedField: "containers",
			expectedFix:   "at most 64",
		},
		"same card for a whole card and a sidecar": {
			pod:           fixture.NewPod("p", "gpu=1", fixture.WithSidecar("proxy", "vram=1Gi"), fixture.MarkSameCard),
			expectedField: "berth.sh/same-card",
			expectedFix:   "remove",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			requireValidationError(t, testCase.pod, testCase.expectedField, testCase.expectedFix)
		})
	}
}
