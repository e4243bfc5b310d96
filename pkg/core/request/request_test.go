package request_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestWithGrantedBudgets(t *testing.T) {
	testCases := map[string]struct {
		grantedVRAM size.Bytes
		expected    []string
	}{
		"smaller grant lowers the budget and reorders": {
			grantedVRAM: size.Gi,
			expected:    []string{"second 2Gi", "main 1Gi"},
		},
		"larger grant has no effect": {
			grantedVRAM: 8 * size.Gi,
			expected:    []string{"main 4Gi", "second 2Gi"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			original := parseRequest(t, fixture.NewPod("p", "vram=4Gi", fixture.WithContainer("second", "vram=2Gi")))
			actual := original.WithGrantedBudgets([]grant.Grant{{Container: "main", VRAM: testCase.grantedVRAM}})
			if diff := cmp.Diff(testCase.expected, describeCardRequests(actual)); diff != "" {
				t.Errorf("unexpected card requests (-expected +actual):\n%s", diff)
			}
			if diff := cmp.Diff([]string{"main 4Gi", "second 2Gi"}, describeCardRequests(original)); diff != "" {
				t.Errorf("the original request changed (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestSignatureDiffersBetweenRequests(t *testing.T) {
	parse := func(limits string, options ...fixture.PodOption) *request.Request {
		return parseRequest(t, fixture.NewPod("p", limits, options...))
	}
	requests := map[string]*request.Request{
		"budget":                parse("vram=1Gi"),
		"budget and memory":     parse("vram=1Gi memory=1Gi"),
		"budget and CPU":        parse("vram=1Gi cpu=1"),
		"larger budget":         parse("vram=2Gi"),
		"two cards":             parse("vram=2Gi cards=2"),
		"whole card":            parse("gpu=1"),
		"whole card and memory": parse("gpu=1 memory=1Gi"),
		"instance":              parse("mig-1g.10gb=1"),
		"larger instance":       parse("mig-2g.20gb=1"),
		"selector":              parse("vram=1Gi", fixture.WithCardSelector("a=b")),
		"preference":            parse("vram=1Gi", fixture.WithAnnotation("berth.sh/card-preference", "a=b")),
		"interconnect":          parse("vram=2Gi cards=2", fixture.WithInterconnect("numa")),
		"two containers":        parse("vram=1Gi", fixture.WithContainer("second", "vram=1Gi")),
		"same card":             parse("vram=1Gi", fixture.WithContainer("second", "vram=1Gi"), fixture.MarkSameCard),
		"init container":        parse("vram=1Gi", fixture.WithInitContainer("second", "vram=1Gi")),
		"sidecar":               parse("vram=1Gi", fixture.WithSidecar("second", "vram=1Gi")),
		"changed budget":        parse("vram=1Gi").WithBudget("main", 3*size.Gi),
		"excluded workload":     parse("vram=1Gi").WithExcludedWorkload("default/pod/p"),
		"quota":                 parse("vram=1Gi").WithQuota(&quota.Limit{Free: 2 * size.Gi}),
		"quota of 1 more byte":  parse("vram=1Gi").WithQuota(&quota.Limit{Free: 2*size.Gi + 1}),
	}
	namesBySignature := map[request.Signature]string{}
	for name, podRequest := range requests {
		if otherName, exists := namesBySignature[podRequest.Signature()]; exists {
			t.Errorf("requests %q and %q have the same signature", name, otherName)
		}
		namesBySignature[podRequest.Signature()] = name
	}
}

func TestSignatureIgnoresNamesAndPreemptibility(t *testing.T) {
	first := fixture.NewPod("a", "vram=1Gi")
	second := fixture.NewPod("b", "", fixture.WithContainer("other", "vram=1024Mi"), fixture.MarkPreemptible)
	fixture.RequireNoError(t, fixture.CheckEqual(parseRequest(t, second).Signature(), parseRequest(t, first).Signature()))
}
