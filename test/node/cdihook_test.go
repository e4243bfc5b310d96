//go:build node

package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

const (
	// These variables have the paths of real builds of nvidia-cdi-hook.
	latestCDIHookVariable = "BERTH_CDI_HOOK"
	oldestCDIHookVariable = "BERTH_OLDEST_CDI_HOOK"

	// toolkitDir is shared between the fake host and the real root, where the runtime runs the hook.
	toolkitDir = "usr/local/bin/"
	// cdiHookWrapper runs the real program by its absolute path on the node, as the GPU Operator's wrapper does.
	cdiHookWrapper = "#! /bin/sh\n/" + toolkitDir + "nvidia-cdi-hook.real \"$@\"\n"

	// sharedCardAddress is the PCI address of the first card of simulatedFleet.
	sharedCardAddress = "0000:18:00.0"
	renderLinkPath    = "/dev/dri/by-path/pci-" + sharedCardAddress + "-render"
)

// installCDIHookDependencies lets a process whose root is the fake host run a shell and a dynamically linked program.
func installCDIHookDependencies(n *testNode) {
	for _, dir := range []string{"/bin", "/lib", "/lib64"} {
		// Only some architectures have /lib64.
		if _, err := os.Stat(dir); err == nil {
			n.bindMountIntoHost(dir)
		}
	}
}

// installCDIHook replaces the node's nvidia-cdi-hook with the program that an environment variable names.
func installCDIHook(n *testNode, variable string) {
	if os.Getenv(variable) == "" {
		n.t.Fatalf("%s is not set; run `make test-node`", variable)
	}
	program, err := os.ReadFile(os.Getenv(variable))
	n.RequireNoError(err)
	n.host.WriteFile(toolkitDir+"nvidia-cdi-hook.real", string(program))
	n.host.WriteFile(toolkitDir+"nvidia-cdi-hook", cdiHookWrapper)
}

// installCUDALibrary replaces the empty CUDA library with a shared object, whose soname determines the hooks' links.
func installCUDALibrary(n *testNode) {
	path := n.host.Path(operatorDriverRoot, fakehost.NVIDIALibraryDir, "libcuda.so."+nvmlsim.DriverVersion)
	output, err := exec.Command("gcc", "-shared", "-Wl,-soname,libcuda.so.1", "-o", path, "-x", "c", os.DevNull).CombinedOutput()
	if err != nil {
		n.t.Fatalf("building %s: %v\n%s", path, err, output)
	}
}

// installRenderNode gives the first card a DRM render node and its link in /dev/dri/by-path.
func installRenderNode(n *testNode) {
	// NVIDIA's CDI generator reads this directory at its real path, whatever the host root is.
	const pciDevicesDir = "/sys/bus/pci/devices"
	n.RequireNoError(unix.Mount("tmpfs", pciDevicesDir, "tmpfs", 0, ""))
	n.RequireNoError(os.MkdirAll(filepath.Join(pciDevicesDir, sharedCardAddress, "drm/renderD128"), 0o755))
	n.host.CreateDevice(operatorDriverRoot+"/dev/dri/renderD128", 226, 128)
	n.host.CreateSymlink(operatorDriverRoot+renderLinkPath, "../renderD128")
}

// testRealCDIHooksRun starts a container under each release of the hook. The agent keeps running while the toolkit is
// downgraded and upgraded.
func testRealCDIHooksRun(n *testNode) {
	// Each of these paths is a link that a hook creates.
	const script = "readlink -f " + fakehost.NVIDIALibraryDir + "/libcuda.so; echo render: $(readlink -f " + renderLinkPath + ")"
	releases := []struct {
		podName  string
		variable string
		// hasNewHooks is whether the spec must have the hooks that were added after release 1.17.
		hasNewHooks bool
	}{
		{podName: "oldest-toolkit", variable: oldestCDIHookVariable},
		{podName: "latest-toolkit", variable: latestCDIHookVariable, hasNewHooks: true},
	}
	for _, release := range releases {
		installCDIHook(n, release.variable)
		n.CreatePods(newRunnablePod(release.podName, "vram=1Gi", WithCardSelector("berth.sh/mig=false")))
		n.waitForScriptOutput(release.podName, script, "libcuda.so."+nvmlsim.DriverVersion, "render: /dev/dri/renderD128")

		spec := n.host.ReadFile("run/cdi/berth-nvidia.json")
		n.RequireNoError(CheckContains(spec, "enable-cuda-compat"))
		for _, command := range []string{"disable-device-node-modification", "update-application-profile"} {
			n.RequireEqual("whether the spec has "+command, strings.Contains(spec, command), release.hasNewHooks)
		}
	}
}
