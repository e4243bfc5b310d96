package drm_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/device/linux/drm"
)

func TestParseWedgedEvent(t *testing.T) {
	const header = "change@/devices/card0\x00ACTION=change\x00DEVPATH=/devices/card0\x00"
	testCases := map[string]struct {
		uevent       string
		expected     drm.WedgedEvent
		expectWedged bool
	}{
		"wedged device": {
			uevent:       header + "SUBSYSTEM=drm\x00WEDGED=rebind,bus-reset\x00",
			expected:     drm.WedgedEvent{DevicePath: "/devices/card0", RecoveryMethods: "rebind,bus-reset"},
			expectWedged: true,
		},
		"other DRM event": {uevent: header + "SUBSYSTEM=drm\x00HOTPLUG=1\x00"},
		"other subsystem": {uevent: header + "SUBSYSTEM=accel\x00WEDGED=rebind\x00"},
		"empty message":   {},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			actual, isWedged := drm.ParseWedgedEvent(tc.uevent)
			if isWedged != tc.expectWedged {
				t.Errorf("ParseWedgedEvent() recognized the event: %t, expected %t", isWedged, tc.expectWedged)
			}
			if diff := cmp.Diff(tc.expected, actual); diff != "" {
				t.Errorf("Unexpected event (-expected +actual):\n%s", diff)
			}
		})
	}
}
