package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/pkg/sandbox/process"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// stubNVMLFormat is the source of an NVML library that writes its version to a file when it is initialized. Like a
// very old driver, it lacks nearly every function. The format arguments are the file's path and the version.
const stubNVMLFormat = `#include <stdio.h>
int nvmlInit(void) { FILE *f = fopen(%q, "w"); fputs(%q, f); return fclose(f); }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "stub"; }
`

// loadedVersionFile is the file on the fake host to which the stub library writes its version.
const loadedVersionFile = "loaded-version"

// installStubNVML compiles a stub library, and points the host's libnvidia-ml.so.1 to it.
func installStubNVML(t *testing.T, host *fakehost.Host, driverVersion string) {
	host.WriteFile(loadedVersionFile, "")
	RequireNoError(t, os.MkdirAll(host.Path(fakehost.NVIDIALibraryDir), 0o755))
	libraryPath := filepath.Join(fakehost.NVIDIALibraryDir, "libnvidia-ml.so."+driverVersion)
	gcc := exec.Command("gcc", "-shared", "-fPIC", "-xc", "-o", host.Path(libraryPath), "-")
	gcc.Stdin = strings.NewReader(fmt.Sprintf(stubNVMLFormat, host.Path(loadedVersionFile), driverVersion))
	RequireNoError(t, gcc.Run())
	host.CreateSymlink(fakehost.NVIDIALibraryDir+"/libnvidia-ml.so.1", libraryPath)
}

// The test runs the real binary, because the dynamic loader keeps calling the first library that it resolved.
func TestAgentLoadsUpgradedNVMLLibrary(t *testing.T) {
	t.Parallel()
	// fakehost.New uses /dev/shm, which may be mounted noexec.
	host := fakehost.NewInDirectory(t, t.TempDir())
	installStubNVML(t, host, "580")

	emptyAPIServer := httptest.NewServer(http.NotFoundHandler())
	defer emptyAPIServer.Close()
	RequireNoError(t, controlplane.WriteKubeconfig(&rest.Config{Host: emptyAPIServer.URL}, host.Path("kubeconfig")))

	runner := process.Runner{BinDir: harness.BinaryPath(""), Dir: host.Root}
	agent, err := runner.Start(sandbox.Agent, "--node=n", "--period=100ms", "--host-root", host.Root,
		"--kubeconfig=kubeconfig")
	RequireNoError(t, err)
	defer agent.Kill()
	waitForLoadedVersion := func(expected string) {
		WaitUntil(t, func() error {
			if actual := host.ReadFile(loadedVersionFile); actual != expected {
				return fmt.Errorf("loaded NVML version is %q, expected %q; agent log:\n%s",
					actual, expected, agent.ReadLogTail())
			}
			return nil
		})
	}

	waitForLoadedVersion("580")
	installStubNVML(t, host, "615")
	waitForLoadedVersion("615")
}
