package sysfs_test

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
	"github.com/berth-sh/berth/test/fakehost"
)

func TestReadAttribute(t *testing.T) {
	host := fakehost.New(t)
	host.WriteFile("frequency", "2850\n")
	host.WriteFile("status", " suspended\n")
	dir := sysfs.Dir(host.Root)

	testCases := map[string]struct {
		attribute      string
		expectedString string
		expectedInt    int64
	}{
		"number":            {attribute: "frequency", expectedString: "2850", expectedInt: 2850},
		"text":              {attribute: "status", expectedString: "suspended"},
		"missing attribute": {attribute: "missing"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := dir.ReadString(tc.attribute); actual != tc.expectedString {
				t.Errorf("ReadString() = %q, expected %q", actual, tc.expectedString)
			}
			if actual := dir.ReadInt(tc.attribute); actual != tc.expectedInt {
				t.Errorf("ReadInt() = %d, expected %d", actual, tc.expectedInt)
			}
		})
	}
}

func TestGovernorWriteLimits(t *testing.T) {
	testCases := map[string]struct {
		limits      device.ClockLimits
		isReadOnly  bool
		expected    device.ClockLimits
		expectError bool
	}{
		"range above the current one": {
			limits:   device.ClockLimits{Min: 900, Max: 1000},
			expected: device.ClockLimits{Min: 900, Max: 1000},
		},
		"range below the current one": {
			limits:   device.ClockLimits{Min: 100, Max: 200},
			expected: device.ClockLimits{Min: 100, Max: 200},
		},
		"unchanged range is not written": {
			limits:     device.ClockLimits{Min: 400, Max: 800},
			isReadOnly: true,
			expected:   device.ClockLimits{Min: 400, Max: 800},
		},
		"failed write is reported": {
			limits:      device.ClockLimits{Min: 800, Max: 800},
			isReadOnly:  true,
			expected:    device.ClockLimits{Min: 400, Max: 800},
			expectError: true,
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			writeFile := host.WriteFile
			if tc.isReadOnly {
				writeFile = host.WriteImmutableFile
			}
			writeFile("min_freq", "400\n")
			writeFile("max_freq", "800\n")
			governor := sysfs.Governor{Dir: sysfs.Dir(host.Root), MinAttribute: "min_freq", MaxAttribute: "max_freq"}

			if err := governor.WriteLimits(tc.limits); (err != nil) != tc.expectError {
				t.Errorf("WriteLimits() = %v, expected an error: %t", err, tc.expectError)
			}
			actual, err := governor.ReadLimits()
			if err != nil {
				t.Fatalf("ReadLimits() failed: %v", err)
			}
			if diff := cmp.Diff(tc.expected, actual); diff != "" {
				t.Errorf("Unexpected limits (-expected +actual):\n%s", diff)
			}
		})
	}
}

// devfreq shows a requested minimum that exceeds the maximum as equal to the maximum.
func TestGovernorWritesMinimumThatMayBeClamped(t *testing.T) {
	host := fakehost.New(t)
	host.WriteFile("min_freq", "400\n")
	host.WriteFile("max_freq", "400\n")
	governor := sysfs.Governor{Dir: sysfs.Dir(host.Root), MinAttribute: "min_freq", MaxAttribute: "max_freq"}

	if err := governor.WriteLimits(device.ClockLimits{Min: 400, Max: 800}); err != nil {
		t.Fatalf("WriteLimits() failed: %v", err)
	}
	// Governor writes no newline, which distinguishes its value from the initial one.
	content, err := os.ReadFile(host.Path("min_freq"))
	if err != nil || string(content) != "400" {
		t.Errorf("min_freq contains %q with the error %v, expected a write of 400", content, err)
	}
}
