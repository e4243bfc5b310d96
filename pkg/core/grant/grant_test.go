package grant_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// storedRecord is an annotation as it exists on running pods. Every later release must parse it to the same record.
const storedRecord = `{"podUID":"u","grants":[` +
	`{"container":"llm","card":"arc-0-0000-03-00-0","vram":8589934592},` +
	`{"container":"eval","card":"dgx-0-0000-18-00-0","vram":42412802048,` +
	`"mig":{"profile":"3g.40gb","start":4,"size":4},` +
	`"hardwareID":"GPU-1","exclusive":true,"watts":9,"role":"sidecar","order":1}` +
	`],"preemptible":true,"memoryBound":true}`

func TestStoredFormat(t *testing.T) {
	expected := grant.Record{
		PodUID:      "u",
		Preemptible: true,
		MemoryBound: true,
		Grants: []grant.Grant{
			{Container: "llm", Card: "arc-0-0000-03-00-0", VRAM: 8 * size.Gi},
			{
				Container:  "eval",
				Card:       "dgx-0-0000-18-00-0",
				VRAM:       40448 * size.Mi,
				MIG:        v1alpha1.MIGInstance{Profile: "3g.40gb", Start: 4, Size: 4},
				HardwareID: "GPU-1",
				Exclusive:  true,
				Watts:      9,
				Role:       grant.RoleSidecar,
				Order:      1,
			},
		},
	}

	actual, err := grant.ParseRecord("u", map[string]string{v1alpha1.AnnotationGrant: storedRecord})
	fixture.RequireNoError(t, err)
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected record (-expected +actual):\n%s", diff)
	}

	annotations, err := grant.BuildBindingAnnotations(expected, nil)
	fixture.RequireNoError(t, err)
	if diff := cmp.Diff(storedRecord, annotations[v1alpha1.AnnotationGrant]); diff != "" {
		t.Errorf("unexpected annotation (-expected +actual):\n%s", diff)
	}
}

func TestParseRecordErrors(t *testing.T) {
	testCases := map[string]struct {
		annotation       string
		expectedNotFound bool
	}{
		"copied from another pod": {annotation: `{"podUID":"other","grants":[{"vram":1}]}`, expectedNotFound: true},
		"no grants":               {annotation: `{"podUID":"u"}`, expectedNotFound: true},
		"empty":                   {annotation: ""},
		"invalid JSON":            {annotation: "{"},
		"truncated":               {annotation: storedRecord[:80]},
		"negative VRAM":           {annotation: `{"podUID":"u","grants":[{"vram":-1}]}`},
		"negative MIG start":      {annotation: `{"podUID":"u","grants":[{"mig":{"start":-1}}]}`},
		"too many SMs":            {annotation: `{"podUID":"u","grants":[{"sms":{"count":1025}}]}`},
		"negative watts":          {annotation: `{"podUID":"u","grants":[{"watts":-1}]}`},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			_, err := grant.ParseRecord("u", map[string]string{v1alpha1.AnnotationGrant: testCase.annotation})
			if err == nil {
				t.Fatal("ParseRecord returned no error")
			}
			if actual := errors.Is(err, grant.ErrNotFound); actual != testCase.expectedNotFound {
				t.Errorf("errors.Is(%q, ErrNotFound) = %t, expected %t", err, actual, testCase.expectedNotFound)
			}
		})
	}
}

func TestBuildBindingAnnotationsKeepsRequiredPlugins(t *testing.T) {
	const key = "required-plugins.noderesource.dev"
	testCases := map[string]struct {
		existing string
		expected string
	}{
		"no plugins":      {existing: "", expected: `["berth"]`},
		"another plugin":  {existing: "- logger", expected: `["logger","berth"]`},
		"already present": {existing: `["berth"]`, expected: `["berth"]`},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			annotations, err := grant.BuildBindingAnnotations(grant.Record{}, map[string]string{key: testCase.existing})
			fixture.RequireNoError(t, err, fixture.CheckEqual(annotations[key], testCase.expected))
		})
	}
}

func TestLifetimeOverlaps(t *testing.T) {
	app := grant.Lifetime{Role: grant.RoleApp}
	firstInit := grant.Lifetime{Role: grant.RoleInit, Order: 0}
	sidecar := grant.Lifetime{Role: grant.RoleSidecar, Order: 1}
	lastInit := grant.Lifetime{Role: grant.RoleInit, Order: 2}

	testCases := map[string]struct {
		first    grant.Lifetime
		second   grant.Lifetime
		expected bool
	}{
		"two app containers":              {first: app, second: app, expected: true},
		"init and app container":          {first: lastInit, second: app, expected: false},
		"two init containers":             {first: firstInit, second: lastInit, expected: false},
		"sidecar and app container":       {first: sidecar, second: app, expected: true},
		"init container before a sidecar": {first: firstInit, second: sidecar, expected: false},
		"init container after a sidecar":  {first: sidecar, second: lastInit, expected: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t,
				fixture.CheckValue("first.Overlaps(second)", testCase.first.Overlaps(testCase.second), testCase.expected),
				fixture.CheckValue("second.Overlaps(first)", testCase.second.Overlaps(testCase.first), testCase.expected),
			)
		})
	}
}
