package drm_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/drm"
	"github.com/berth-sh/berth/test/fixture"
)

func mustParseFDInfo(t *testing.T, content string) drm.FDInfo {
	t.Helper()
	info, err := drm.ParseFDInfo(content)
	fixture.RequireNoError(t, err)
	return info
}

func checkLoad(t *testing.T, previousContent, currentContent string, elapsed time.Duration, expected *device.Load) {
	t.Helper()
	previous := mustParseFDInfo(t, previousContent)
	current := mustParseFDInfo(t, currentContent)
	current.ClampCounters(previous)
	if diff := cmp.Diff(expected, current.ComputeLoad(previous, elapsed)); diff != "" {
		t.Errorf("Unexpected load (-expected +actual):\n%s", diff)
	}
}

func TestParseFDInfo(t *testing.T) {
	testCases := map[string]struct {
		content       string
		expected      drm.FDInfo
		expectedError string
	}{
		"i915 regions, without stolen memory": {
			content:  "drm-resident-local0:\t2 MiB\ndrm-resident-stolen-local0:\t4096\ndrm-resident-system0:\t1024 KiB\n",
			expected: drm.FDInfo{VRAM: 2 * size.Mi, SystemRAM: size.Mi, HasVRAMStats: true},
		},
		"xe regions of two tiles": {
			content:  "drm-resident-vram0:\t1 MiB\ndrm-resident-vram1:\t2 MiB\ndrm-shared-vram0:\t4096\n",
			expected: drm.FDInfo{VRAM: 3 * size.Mi, SharedVRAM: 4096, HasVRAMStats: true},
		},
		"engine counters": {
			content:  "drm-engine-video:\t9 ns\ndrm-engine-capacity-video:\t2\n",
			expected: drm.FDInfo{Engines: map[string]drm.EngineCounters{"video": {Busy: 9, Capacity: 2}}},
		},
		"unknown unit":     {content: "drm-resident-local0:\t2 GB\n", expectedError: "unknown unit"},
		"truncated line":   {content: "drm-resident-local0:\t2", expectedError: "unknown format"},
		"negative counter": {content: "drm-cycles-rcs:\t-1\n", expectedError: "unknown format"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			actual, err := drm.ParseFDInfo(tc.content)
			if tc.expectedError != "" {
				fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), tc.expectedError))
				return
			}
			fixture.RequireNoError(t, err)
			if diff := cmp.Diff(tc.expected, actual, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("Unexpected fdinfo (-expected +actual):\n%s", diff)
			}
		})
	}
}

// TestComputeLoad compares two readings that are 2 s apart.
func TestComputeLoad(t *testing.T) {
	testCases := map[string]struct {
		previous string
		current  string
		expected *device.Load
	}{
		"nanoseconds on two engines": {
			previous: "drm-engine-video:\t0 ns\ndrm-engine-capacity-video:\t2\n",
			current:  "drm-engine-video:\t1000000000 ns\ndrm-engine-capacity-video:\t2\n",
			expected: &device.Load{device.EngineMedia: 0.25},
		},
		"cycles": {
			previous: "drm-cycles-ccs:\t100\ndrm-total-cycles-ccs:\t1000\n",
			current:  "drm-cycles-ccs:\t600\ndrm-total-cycles-ccs:\t2000\n",
			expected: &device.Load{device.EngineCompute: 0.5},
		},
		"counter that decreased": {
			previous: "drm-cycles-ccs:\t100\ndrm-total-cycles-ccs:\t1000\n",
			current:  "drm-cycles-ccs:\t90\ndrm-total-cycles-ccs:\t2000\n",
			expected: &device.Load{},
		},
		"first reading": {
			current:  "drm-cycles-ccs:\t600\ndrm-total-cycles-ccs:\t2000\n",
			expected: &device.Load{},
		},
		"no engine counters": {
			current: "drm-client-id:\t3\n",
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			checkLoad(t, tc.previous, tc.current, 2*time.Second, tc.expected)
		})
	}
}

func TestXeHardwareCapture(t *testing.T) {
	content := fixture.ReadHardwareCapture(t, "fdinfo.xe.txt")

	t.Run("memory", func(t *testing.T) {
		expected := drm.FDInfo{
			Address:      "0000:03:00.0",
			ClientID:     "3",
			VRAM:         24567808,
			SharedVRAM:   16 * size.Mi,
			SystemRAM:    196608,
			HasVRAMStats: true,
		}
		if diff := cmp.Diff(expected, mustParseFDInfo(t, content), cmpopts.IgnoreFields(drm.FDInfo{}, "Engines")); diff != "" {
			t.Errorf("Unexpected fdinfo (-expected +actual):\n%s", diff)
		}
	})
	t.Run("truncated line", func(t *testing.T) {
		for length := 1; length < len(content); length++ {
			if _, err := drm.ParseFDInfo(content[:length]); err == nil && content[length-1] != '\n' {
				t.Fatalf("ParseFDInfo() accepted the first %d bytes, expected an error", length)
			}
		}
	})
	t.Run("load", func(t *testing.T) {
		laterContent := strings.NewReplacer(
			"7655183225", "7655184225", // 1000 cycles have elapsed.
			"28257900", "28257800", // The render counter has decreased.
			"cycles-vcs: 0", "cycles-vcs: 1500",
			"cycles-ccs: 0", "cycles-ccs: 1000",
		).Replace(content)
		// The captured card has four compute engines and two video engines, which divide the busy cycles.
		checkLoad(t, content, laterContent, time.Second, &device.Load{device.EngineCompute: 0.25, device.EngineMedia: 0.75})
	})
}

func TestAMDHardwareCapture(t *testing.T) {
	info := mustParseFDInfo(t, fixture.ReadHardwareCapture(t, "fdinfo.amdgpu.txt"))
	fixture.RequireNoError(t,
		fixture.CheckValue("Address", info.Address, "0000:08:00.0"),
		fixture.CheckValue("HasVRAMStats", info.HasVRAMStats, false),
	)
}

func FuzzFDInfo(f *testing.F) {
	f.Add("drm-pdev:\t0000:03:00.0\ndrm-resident-vram0:\t23992 KiB\ndrm-shared-vram0:\t16 MiB\n" +
		"drm-resident-gtt:\t192\ndrm-cycles-rcs:\t28\ndrm-engine-copy:\t9 ns\n")
	f.Fuzz(func(t *testing.T, content string) {
		info, err := drm.ParseFDInfo(content)
		if err == nil && min(info.VRAM, info.SharedVRAM, info.SystemRAM) < 0 {
			t.Errorf("ParseFDInfo() returned a negative size: %+v", info)
		}
	})
}
