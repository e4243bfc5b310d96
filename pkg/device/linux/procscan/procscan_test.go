package procscan_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

// testPID is above the highest PID of Linux, so it differs from the PID of the test.
const testPID = 5_000_000

func TestDescribeProcess(t *testing.T) {
	outerID := strings.Repeat("a", 64)
	innerID := strings.Repeat("b", 64)
	testCases := map[string]struct {
		files    map[string]string
		expected device.Process
	}{
		"process in a container": {
			files:    map[string]string{"comm": "python\n", "cgroup": "0::/kubepods/pod1/" + outerID + "\n"},
			expected: device.Process{PID: 7, Command: "python", ContainerID: outerID},
		},
		"nested containers": {
			files:    map[string]string{"comm": "python\n", "cgroup": "0::/crio-" + outerID + ".scope/docker/" + innerID + "\n"},
			expected: device.Process{PID: 7, Command: "python", ContainerID: outerID},
		},
		"host process with invalid UTF-8 in its name": {
			files:    map[string]string{"comm": "Xorg\xff\n", "cgroup": "0::/system.slice/gdm.service\n"},
			expected: device.Process{PID: 7, Command: "Xorg?"},
		},
		"exited process": {
			expected: device.Process{PID: 7},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			for file, content := range tc.files {
				host.WriteFile("proc/7/"+file, content)
			}
			if diff := cmp.Diff(tc.expected, procscan.DescribeProcess(host.Root, 7)); diff != "" {
				t.Errorf("Unexpected process (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestScannerCache(t *testing.T) {
	startProcess := func(host *fakehost.Host) {
		host.AddFileDescriptor(testPID+1, 3, "/dev/dri/card1", "")
	}
	// Replacing a descriptor does not change the descriptor count.
	replaceDescriptor := func(host *fakehost.Host) {
		host.AddFileDescriptor(testPID, 3, "/dev/dri/card1 (deleted)", "")
	}
	testCases := map[string]struct {
		change          func(*fakehost.Host)
		elapsed         time.Duration
		forceFullScan   bool
		expectedTargets []string
	}{
		"new process before the incremental scan": {
			change:          startProcess,
			elapsed:         3 * time.Second,
			expectedTargets: []string{"/dev/dri/card0"},
		},
		"new process after the incremental scan": {
			change:          startProcess,
			elapsed:         4 * time.Second,
			expectedTargets: []string{"/dev/dri/card0", "/dev/dri/card1"},
		},
		"replaced descriptor before the full scan": {
			change:          replaceDescriptor,
			elapsed:         59 * time.Second,
			expectedTargets: []string{"/dev/dri/card0"},
		},
		"replaced descriptor after the full scan": {
			change:          replaceDescriptor,
			elapsed:         time.Minute,
			expectedTargets: []string{"/dev/dri/card1"},
		},
		"replaced descriptor with ScanAll": {
			change:          replaceDescriptor,
			forceFullScan:   true,
			expectedTargets: []string{"/dev/dri/card1"},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			host.AddFileDescriptor(testPID, 3, "/dev/dri/card0", "")
			// The scanner must ignore other files, and the files of its own process.
			host.AddFileDescriptor(testPID, 4, "/dev/null", "")
			host.AddFileDescriptor(os.Getpid(), 3, "/dev/dri/card2", "")
			fakeClock := testingclock.NewFakeClock(time.Unix(1000, 0))
			scanner := procscan.NewScanner(host.Root, "/dev/dri/", fakeClock)
			_, err := scanner.ListCached()
			fixture.RequireNoError(t, err)

			tc.change(host)
			fakeClock.Step(tc.elapsed)
			listFiles := scanner.ListCached
			if tc.forceFullScan {
				listFiles = scanner.ScanAll
			}
			files, err := listFiles()
			fixture.RequireNoError(t, err)

			var actualTargets []string
			for _, file := range files {
				actualTargets = append(actualTargets, file.Target)
			}
			slices.Sort(actualTargets)
			if diff := cmp.Diff(tc.expectedTargets, actualTargets); diff != "" {
				t.Errorf("Unexpected targets (-expected +actual):\n%s", diff)
			}
		})
	}
}
