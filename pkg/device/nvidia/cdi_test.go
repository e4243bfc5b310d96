package nvidia_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/sets"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

const (
	defaultCDISpecPath = "run/cdi/berth-nvidia.json"
	defaultCDIHookPath = "usr/bin/nvidia-cdi-hook"
)

// cdiTestNode has the cards at two PCI addresses, unless its host is a Jetson.
type cdiTestNode struct {
	t       *testing.T
	host    *fakehost.Host
	library *nvmlsim.Library
	hook    *fakehost.CDIHook
	options nvidia.Options
	cards   []device.Device
}

func newCDITestNode(t *testing.T, host *fakehost.Host) *cdiTestNode {
	n := &cdiTestNode{
		t:    t,
		host: host,
		library: nvmlsim.New(
			v1alpha1.Hardware{ID: "first", Address: "0000:18:00.0"},
			v1alpha1.Hardware{ID: "second", Address: "0000:19:00.0"},
		),
		hook: fakehost.NewCDIHook("1.20.3"),
	}
	n.options = nvidia.Options{
		HostRoot:   host.Root,
		LoadNVML:   n.library.Load,
		RunCDIHook: func(cmd *exec.Cmd) ([]byte, error) { return n.hook.Run(cmd) },
	}
	return n
}

func newDiscreteCDITestNode(t *testing.T) *cdiTestNode {
	host := fakehost.New(t)
	host.InstallNVIDIA("", nvmlsim.DriverVersion, 2)
	return newCDITestNode(t, host)
}

func (n *cdiTestNode) listCards() []device.Device {
	n.t.Helper()
	if n.cards == nil {
		cards, err := nvidia.NewDriver(n.options).ListDevices(n.t.Context())
		fixture.RequireNoError(n.t, err, fixture.CheckValue("whether a card is listed", len(cards) > 0, true))
		n.cards = cards
	}
	return n.cards
}

// generateEdits prepares the first card, and returns the edits of the spec that apply to every device.
func (n *cdiTestNode) generateEdits() cdispec.ContainerEdits {
	n.t.Helper()
	_, err := n.listCards()[0].PrepareAccess(n.t.Context())
	fixture.RequireNoError(n.t, err)
	content := n.host.ReadFile(defaultCDISpecPath)
	var spec cdispec.Spec
	fixture.RequireNoError(n.t, json.Unmarshal([]byte(content), &spec), fixture.CheckNotContains(content, n.host.Root))
	return spec.ContainerEdits
}

// requireHooks runs each hook of the spec as the runtime would, and compares the names of their commands with expected.
func (n *cdiTestNode) requireHooks(expectedPath string, expected ...string) {
	n.t.Helper()
	commands := sets.New[string]()
	for _, hook := range n.generateEdits().Hooks {
		_, err := n.hook.Run(&exec.Cmd{Path: hook.Path, Args: hook.Args})
		fixture.RequireNoError(n.t, err, fixture.CheckValue("the path of the hook", hook.Path, expectedPath))
		commands.Insert(hook.Args[1])
	}
	if diff := cmp.Diff(sets.New(expected...), commands); diff != "" {
		n.t.Errorf("Unexpected hooks (-expected +actual):\n%s", diff)
	}
}

func requireSameElements(t *testing.T, subject string, expected, actual []string) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.SortSlices(func(a, b string) bool { return a < b })); diff != "" {
		t.Errorf("Unexpected %s (-expected +actual):\n%s", subject, diff)
	}
}

// listMounts formats each mount as "host path:container path".
func listMounts(edits cdispec.ContainerEdits) []string {
	var mounts []string
	for _, mount := range edits.Mounts {
		mounts = append(mounts, mount.HostPath+":"+mount.ContainerPath)
	}
	return mounts
}

// listLinks returns the arguments "target::link" of the hooks.
func listLinks(edits cdispec.ContainerEdits) []string {
	var links []string
	for _, hook := range edits.Hooks {
		for index, arg := range hook.Args {
			if arg == "--link" {
				links = append(links, hook.Args[index+1])
			}
		}
	}
	return links
}

func TestCDISpecHasOnlyHooksOfInstalledToolkit(t *testing.T) {
	baseCommands := []string{"create-symlinks", "update-ldcache"}
	addedCommandsByRelease := map[string][]string{
		"1.17.4": nil,
		"1.17.8": {"enable-cuda-compat"},
		"1.18.2": {"enable-cuda-compat", "disable-device-node-modification"},
		"1.20.3": {"enable-cuda-compat", "disable-device-node-modification", "update-application-profile"},
	}
	for release, addedCommands := range addedCommandsByRelease {
		t.Run(release, func(t *testing.T) {
			node := newDiscreteCDITestNode(t)
			node.hook = fakehost.NewCDIHook(release)
			node.requireHooks("/"+defaultCDIHookPath, slices.Concat(baseCommands, addedCommands)...)
		})
	}
}

func TestCDISpecFollowsReplacedToolkit(t *testing.T) {
	const operatorHookPath = "/usr/local/nvidia/toolkit/nvidia-cdi-hook"
	node := newDiscreteCDITestNode(t)
	node.generateEdits()

	node.hook = fakehost.NewCDIHook("1.17.4")
	node.host.WriteFile(defaultCDIHookPath, "downgraded")
	node.requireHooks("/"+defaultCDIHookPath, "create-symlinks", "update-ldcache")

	node.host.RemoveAll(defaultCDIHookPath)
	_, err := node.cards[0].PrepareAccess(t.Context())
	fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), "install the NVIDIA Container Toolkit"))

	node.hook = fakehost.NewCDIHook("1.17.8")
	node.host.WriteFile(operatorHookPath, "")
	node.requireHooks(operatorHookPath, "create-symlinks", "update-ldcache", "enable-cuda-compat")
}

func TestCDISpecWithFallbackHookAndOtherPath(t *testing.T) {
	node := newDiscreteCDITestNode(t)
	node.host.RemoveAll(defaultCDIHookPath)
	node.options.RunCDIHook = nil
	node.options.FallbackCDIHookPath = "/missing/nvidia-cdi-hook"
	node.options.CDISpecPath = node.host.Path("report/spec.json")

	_, err := node.listCards()[0].PrepareAccess(t.Context())
	fixture.RequireNoError(t, err)
	content := node.host.ReadFile("report/spec.json")
	fixture.RequireNoError(t,
		fixture.CheckContains(content, `"path":"/missing/nvidia-cdi-hook"`, "update-ldcache"),
		fixture.CheckNotContains(content, "enable-cuda-compat"),
	)
}

func TestCDISpecOfJetsonHasLinksOfCSVFiles(t *testing.T) {
	const libraryDir = "/usr/lib/aarch64-linux-gnu/"
	edits := newCDITestNode(t, newJetsonHost(t, "NVIDIA Jetson AGX Orin")).generateEdits()

	requireSameElements(t, "links", []string{
		"libcuda.so.1::" + libraryDir + "nvidia/libcuda.so",
		"nvidia/libcuda.so::" + libraryDir + "libcuda.so",
		"libcuda.so.1.1::" + libraryDir + "nvidia/libcuda.so",
		libraryDir + "nvidia/nvidia_icd.json::/etc/vulkan/icd.d/nvidia_icd.json",
	}, listLinks(edits))
	var expectedMounts []string
	for _, path := range []string{libraryDir + "nvidia/libcuda.so.1.1", libraryDir + "nvidia/nvidia_icd.json", "/etc/nv_tegra_release"} {
		expectedMounts = append(expectedMounts, path+":"+path)
	}
	requireSameElements(t, "mounts", expectedMounts, slices.Compact(slices.Sorted(slices.Values(listMounts(edits)))))
}

func TestCDISpecOfDriverBehindAbsoluteLinks(t *testing.T) {
	const (
		driverRoot = "/run/nvidia/driver"
		libraryDir = "/opt/nvidia/lib/"
		smiPath    = "/usr/lib/nvidia/current/nvidia-smi"
	)
	host := fakehost.New(t)
	host.InstallNVIDIA(driverRoot, nvmlsim.DriverVersion, 2)
	host.CreateSymlink("var/run", "/run")
	host.WriteFile("opt/toolkit/nvidia-cdi-hook", "")
	host.CreateSymlink(defaultCDIHookPath, "/opt/toolkit/nvidia-cdi-hook")
	// Debian selects among driver versions with links through /etc/alternatives.
	host.RemoveAll(driverRoot, fakehost.NVIDIALibraryDir)
	expectedMounts := []string{driverRoot + smiPath + ":" + smiPath}
	for _, library := range []string{"libcuda.so.", "libnvidia-ml.so."} {
		path := libraryDir + library + nvmlsim.DriverVersion
		host.WriteFile(driverRoot+path, "")
		host.CreateSymlink(driverRoot+"/etc/alternatives/"+library+"1", path)
		host.CreateSymlink(driverRoot+fakehost.NVIDIALibraryDir+"/"+library+"1", "/etc/alternatives/"+library+"1")
		expectedMounts = append(expectedMounts, driverRoot+path+":"+path)
	}
	host.WriteFile(driverRoot+smiPath, "")
	host.CreateSymlink(driverRoot+"/usr/bin/nvidia-smi", smiPath)
	node := newCDITestNode(t, host)
	node.options.DriverRoot = "/var" + driverRoot

	edits := node.generateEdits()
	requireSameElements(t, "mounts", expectedMounts, listMounts(edits))
	fixture.RequireNoError(t,
		fixture.CheckContains(fmt.Sprint(listLinks(edits)), smiPath+"::/usr/bin/nvidia-smi"),
		fixture.CheckValue("FindCUDALibrary()", nvidia.NewDriver(node.options).FindCUDALibrary(),
			host.Path(driverRoot, libraryDir, "libcuda.so."+nvmlsim.DriverVersion)),
	)
}

func TestCDISpecOmitsMPSPrograms(t *testing.T) {
	node := newDiscreteCDITestNode(t)
	for _, program := range []string{"nvidia-smi", "nvidia-cuda-mps-control", "nvidia-cuda-mps-server"} {
		node.host.WriteFile("usr/bin/"+program, "")
	}
	mounts := fmt.Sprint(listMounts(node.generateEdits()))
	fixture.RequireNoError(t, fixture.CheckContains(mounts, "/usr/bin/nvidia-smi"), fixture.CheckNotContains(mounts, "mps"))
}

func TestHungCardDoesNotBlockCDIEntryOfAnother(t *testing.T) {
	node := newDiscreteCDITestNode(t)
	cards := node.listCards()
	// Only the generator finds a card by its UUID. The first such call hangs.
	hung := make(chan struct{})
	released := make(chan struct{})
	node.library.InjectFault("DeviceGetHandleByUUID", func() nvml.Return {
		node.library.InjectFault("DeviceGetHandleByUUID", nil)
		close(hung)
		<-released
		return nvml.SUCCESS
	})
	firstResult := make(chan error)
	go func() {
		_, err := cards[0].PrepareAccess(t.Context())
		firstResult <- err
	}()
	<-hung

	_, err := cards[1].PrepareAccess(t.Context())
	close(released)
	fixture.RequireNoError(t, err, <-firstResult)
	fixture.RequireNoError(t,
		fixture.CheckContains(node.host.ReadFile(defaultCDISpecPath), node.library.GPUs[0].UUID(), node.library.GPUs[1].UUID()))
}
