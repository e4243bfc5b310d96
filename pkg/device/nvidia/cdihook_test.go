package nvidia

import (
	"os/exec"
	"syscall"
	"testing"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

// The generator passes these flags only on a Jetson with a loadable NVML library, which a fake host cannot have.
func TestHookWithUnknownFlagIsOmitted(t *testing.T) {
	hooks := []*cdispec.Hook{{Args: []string{cdiHookName, "enable-cuda-compat", "--host-cuda-version=13.0"}}}
	for release, expectedCount := range map[string]int{"1.17.8": 0, "1.18.2": 0, "1.19.0": 1} {
		t.Run(release, func(t *testing.T) {
			opts := Options{HostRoot: "/host", RunCDIHook: fakehost.NewCDIHook(release).Run}
			supported, err := cdiHookProgram{path: "/usr/bin/" + cdiHookName}.selectSupportedHooks(opts, hooks)
			fixture.RequireNoError(t, err, fixture.CheckValue("the number of hooks", len(supported), expectedCount))
		})
	}
}

func TestHookIsOmittedOnlyAfterPermanentFailure(t *testing.T) {
	program := cdiHookProgram{path: "/usr/bin/" + cdiHookName}
	hooks := []*cdispec.Hook{{Args: []string{cdiHookName, "enable-cuda-compat"}}}
	testCases := map[string]struct {
		runErr       error
		expectsError bool
	}{
		"unknown command":                {runErr: fakehost.ExitError(3)},
		"interpreter is missing":         {runErr: syscall.ENOENT},
		"chroot is denied":               {runErr: syscall.EPERM},
		"program is being written":       {runErr: syscall.ETXTBSY, expectsError: true},
		"program is killed":              {runErr: fakehost.ExitError(-1), expectsError: true},
		"wrapper cannot run the program": {runErr: fakehost.ExitError(126), expectsError: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			opts := Options{HostRoot: "/host", RunCDIHook: func(*exec.Cmd) ([]byte, error) { return nil, testCase.runErr }}
			supported, err := program.selectSupportedHooks(opts, hooks)
			fixture.RequireNoError(t,
				fixture.CheckValue("whether the selection failed", err != nil, testCase.expectsError),
				fixture.CheckValue("the number of hooks", len(supported), 0),
			)
		})
	}
}
