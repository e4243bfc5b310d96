package app

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
	apimachineryversion "k8s.io/apimachinery/pkg/version"

	"github.com/berth-sh/berth/test/fixture"
)

func TestParseServerVersion(t *testing.T) {
	cases := map[string]struct {
		info     apimachineryversion.Info
		expected string
	}{
		"release version":   {info: apimachineryversion.Info{GitVersion: "v1.35.2-eks.1"}, expected: "1.35"},
		"development build": {info: apimachineryversion.Info{GitVersion: "v0.0.0-master"}, expected: "1.37"},
		"no version":        {expected: "1.37"},
		"emulated version": {
			info:     apimachineryversion.Info{GitVersion: "v1.37.0", EmulationMajor: "1", EmulationMinor: "36"},
			expected: "1.36",
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			actual := parseServerVersion(&tc.info, version.MajorMinor(1, 37))
			fixture.RequireNoError(t, fixture.CheckValue("version", actual.String(), tc.expected))
		})
	}
}
