package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth-sh/berth/test/cudasim"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// newThrottledJetsonHost returns the file system of an Orin Nano whose busy GPU runs at 510 of 1020 MHz and 20 W.
func newThrottledJetsonHost(t *testing.T) *fakehost.Host {
	// fakehost.New uses /dev/shm, which may be mounted noexec.
	host := fakehost.NewInDirectory(t, t.TempDir())
	host.InstallJetson("NVIDIA Jetson Orin Nano", 7802880)
	host.SetPowerMode("MAXN_SUPER", 1020)
	host.SetJetsonReadings(99, 510, 20)
	cudasim.Build(t, host.Path("usr/lib/aarch64-linux-gnu/nvidia/libcuda.so.1.1"))
	return host
}

// runAgent runs berth-agent. It returns the output with each run of spaces collapsed, followed by "exit <code>".
func runAgent(t *testing.T, args ...string) string {
	command := exec.CommandContext(t.Context(), harness.BinaryPath("berth-agent"), args...)
	output, _ := command.CombinedOutput()
	collapsed := regexp.MustCompile(` +`).ReplaceAllString(string(output), " ")
	return fmt.Sprintf("%sexit %d", collapsed, command.ProcessState.ExitCode())
}

func TestAgentDoctorInspectsHost(t *testing.T) {
	t.Parallel()
	t.Run("Jetson with a throttled clock", func(t *testing.T) {
		host := newThrottledJetsonHost(t)
		output := runAgent(t, "doctor", "--host-root", host.Root, "--watch=1s")
		RequireNoError(t, CheckContains(output,
			"ok Model orin-nano, 7.4Gi",
			"nvgpu, Jetson Linux R36",
			"ok Cap Watchdog",
			"8 SMs, from 4 in steps of 2, not enforced",
			"warn Power mode MAXN_SUPER, with no known power limit",
			"FAIL Clock throttled in",
			"510 of 1020 MHz",
			"FAIL CRI no CRI socket",
			"Verdict: action needed",
			"Next: set powerBudgetWatts: 18",
			"exit 1",
		))
		if _, err := os.Stat(host.Path("run/cdi")); !os.IsNotExist(err) {
			t.Errorf("doctor must not modify the host, but stat of run/cdi returned %v", err)
		}
	})
	t.Run("host without a GPU", func(t *testing.T) {
		output := runAgent(t, "doctor", "--host-root", fakehost.New(t).Root)
		RequireNoError(t, CheckContains(output, "no Intel or NVIDIA GPU", "exit 1"))
	})
}

// formatTegrastatsSamples returns five identical lines of tegrastats output.
func formatTegrastatsSamples(loadPercent, clockMHz, milliwatts int) string {
	const format = "RAM 1/2MB EMC_FREQ 18%%@3199 GR3D_FREQ %d%%@[%d] VDD_IN %dmW/1mW\r\n"
	return strings.Repeat(fmt.Sprintf(format, loadPercent, clockMHz, milliwatts), 5)
}

func TestAgentDoctorAnalyzesTegrastatsLog(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		log                string
		flags              []string
		expectedSubstrings []string
	}{
		"stable clock under load": {
			log:                formatTegrastatsSamples(0, 306, 5000) + formatTegrastatsSamples(99, 1020, 15000),
			expectedSubstrings: []string{"stable in 5 of 5", "1020 MHz and 15 W", "exit 0"},
		},
		"clock drops under load": {
			log:                formatTegrastatsSamples(99, 1020, 20000) + formatTegrastatsSamples(99, 510, 19000),
			expectedSubstrings: []string{"throttled in 5 of 10", "MHz, at 20 W", "exit 1"},
		},
		"idle GPU": {
			log:                formatTegrastatsSamples(0, 306, 5000),
			expectedSubstrings: []string{"nothing is known", "exit 0"},
		},
		"samples without a frequency": {
			log:                "RAM 1/2MB GR3D_FREQ 99%\n",
			expectedSubstrings: []string{"run tegrastats as root", "exit 1"},
		},
		"empty log": {
			expectedSubstrings: []string{"no line of tegrastats", "exit 1"},
		},
		"constantly low clock": {
			log:                formatTegrastatsSamples(99, 510, 20000),
			expectedSubstrings: []string{"assumed to be the maximum", "--max-mhz"},
		},
		"constantly low clock with --max-mhz": {
			log:                formatTegrastatsSamples(99, 510, 20000),
			flags:              []string{"--max-mhz=1020"},
			expectedSubstrings: []string{"510 of 1020 MHz", "exit 1"},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			logPath := filepath.Join(t.TempDir(), "tegrastats.log")
			RequireNoError(t, os.WriteFile(logPath, []byte(tc.log), 0o600))
			args := append([]string{"doctor", "--tegrastats", logPath}, tc.flags...)
			RequireNoError(t, CheckContains(runAgent(t, args...), tc.expectedSubstrings...))
		})
	}
}

// The latencies of the simulated GPU depend on the machine, so the test checks only the other columns of the report.
func TestAgentProbeReportsEachConfiguration(t *testing.T) {
	t.Parallel()
	t.Run("Jetson with a throttled clock", func(t *testing.T) {
		output := runAgent(t, "probe", "--host-root", newThrottledJetsonHost(t).Root, "--period=10ms", "--duration=200ms")
		RequireNoError(t, CheckContains(output,
			"whole GPU 0% 20 ",
			"whole GPU 100% 20 ",
			"4+4 SMs 0% 20 ",
			"4+4 SMs 100% 20 ",
			"510/1020 20.0 Unexplained",
			"exit 0",
		))
	})
	t.Run("host without a driver", func(t *testing.T) {
		output := runAgent(t, "probe", "--host-root", fakehost.New(t).Root)
		RequireNoError(t, CheckContains(output, "is NVIDIA's driver installed?", "exit 1"))
	})
}
