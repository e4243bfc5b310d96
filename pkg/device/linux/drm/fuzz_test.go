package drm_test

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/device/linux/drm"
)

// FuzzWedgedEvent checks that the fields of a uevent are returned unchanged, and that only a drm device can be wedged.
func FuzzWedgedEvent(f *testing.F) {
	f.Add("drm", "/devices/pci0000:00/0000:03:00.0/drm/card0", "rebind,bus-reset")
	f.Add("usb", "/devices/SUBSYSTEM=drm", "none")
	f.Fuzz(func(t *testing.T, subsystem, devicePath, methods string) {
		if strings.Contains(subsystem+devicePath+methods, "\x00") {
			return
		}
		fields := []string{"change@" + devicePath, "DEVPATH=" + devicePath, "SUBSYSTEM=" + subsystem, "WEDGED=" + methods, ""}
		actual, isWedged := drm.ParseWedgedEvent(strings.Join(fields, "\x00"))

		var expected drm.WedgedEvent
		if subsystem == "drm" && methods != "" {
			expected = drm.WedgedEvent{DevicePath: devicePath, RecoveryMethods: methods}
		}
		if actual != expected || isWedged != (expected != drm.WedgedEvent{}) {
			t.Fatalf("ParseWedgedEvent() = %+v, %t, expected %+v", actual, isWedged, expected)
		}
	})
}
