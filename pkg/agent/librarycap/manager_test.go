package librarycap

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

// newManagerOnNode returns a Manager for a node with one NVIDIA card that has no hard cap, and whose settings name an
// absolute link to a library.
func newManagerOnNode(t *testing.T) (*Manager, *agenttest.Node) {
	t.Helper()
	root := t.TempDir()
	RequireNoError(t,
		os.WriteFile(filepath.Join(root, "libvgpu.so.1"), []byte("\x7fELF"), 0o644),
		os.Symlink("/libvgpu.so.1", filepath.Join(root, "libvgpu.so")),
		os.WriteFile(filepath.Join(root, "text.so"), []byte("password"), 0o644),
		os.WriteFile(filepath.Join(root, "private.so"), []byte("\x7fELF"), 0o600),
		os.Mkdir(filepath.Join(root, "directory.so"), 0o755),
	)
	node := agenttest.NewNode(&model.Card{
		Hardware:       &v1alpha1.Hardware{Vendor: v1alpha1.VendorNVIDIA},
		MemoryLimitErr: device.ErrMemoryLimitUnsupported,
	})
	node.CardSettings.HAMiCoreLibrary = "/libvgpu.so"
	return NewManager(Options{HostRoot: root, Cards: node, Containers: node}), node
}

func TestSyncSelectsCardsAndChecksLibrary(t *testing.T) {
	setLibrary := func(path string) func(*agenttest.Node) {
		return func(node *agenttest.Node) { node.CardSettings.HAMiCoreLibrary = path }
	}
	testCases := map[string]struct {
		modify        func(*agenttest.Node)
		expectedPath  string
		expectedError string
	}{
		"absolute link":  {modify: setLibrary("/libvgpu.so"), expectedPath: "/libvgpu.so.1"},
		"no library":     {modify: setLibrary("")},
		"missing file":   {modify: setLibrary("/missing.so"), expectedError: "no such file"},
		"text file":      {modify: setLibrary("/text.so"), expectedError: "not an ELF library"},
		"private file":   {modify: setLibrary("/private.so"), expectedError: "every user may read"},
		"directory":      {modify: setLibrary("/directory.so"), expectedError: "regular file"},
		"Observe":        {modify: func(node *agenttest.Node) { node.CardSettings.Observe = true }},
		"hard cap":       {modify: func(node *agenttest.Node) { node.Card.MemoryLimitErr = nil }},
		"Intel card":     {modify: func(node *agenttest.Node) { node.Card.Hardware.Vendor = v1alpha1.VendorIntel }},
		"unified memory": {modify: func(node *agenttest.Node) { node.Card.Hardware.UnifiedMemory = true }},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			manager, node := newManagerOnNode(t)
			testCase.modify(node)
			manager.Sync(t.Context())

			status := manager.Status(agenttest.CardName)
			RequireNoError(t, CheckValue("the path", status.Path, testCase.expectedPath))
			if testCase.expectedError == "" {
				RequireNoError(t, status.Err)
			} else {
				RequireNoError(t, CheckErrorContains(status.Err, testCase.expectedError))
			}
		})
	}
}

func TestPrepareInjection(t *testing.T) {
	const cacheLine = "CUDA_DEVICE_MEMORY_SHARED_CACHE=/tmp/vgpulock/usage.cache\n"
	fixed := grant.Grant{Card: agenttest.CardName, VRAM: 4 * size.Gi}
	testCases := map[string]struct {
		grants []grant.Grant
		// expectedOverrides is empty if the container gets no library.
		expectedOverrides string
	}{
		"two grants": {
			grants:            []grant.Grant{fixed, fixed},
			expectedOverrides: "CUDA_DEVICE_MEMORY_LIMIT_0=4096m\nCUDA_DEVICE_MEMORY_LIMIT_1=4096m\n" + cacheLine,
		},
		"burstable grant": {
			grants:            []grant.Grant{{Card: agenttest.CardName, VRAM: size.Gi, BurstLimit: 8 * size.Gi}},
			expectedOverrides: "CUDA_DEVICE_MEMORY_LIMIT_0=8192m\n" + cacheLine,
		},
		"one card does not use the library": {grants: []grant.Grant{fixed, {Card: "other", VRAM: size.Gi}}},
		"no grant":                          {},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			manager, _ := newManagerOnNode(t)
			manager.Sync(t.Context())

			injection, err := manager.PrepareInjection(testCase.grants)
			RequireNoError(t, err, CheckValue("whether there is an injection", injection != nil, testCase.expectedOverrides != ""))
			if injection == nil {
				return
			}
			readMountedFile := func(destination string) string {
				content, err := os.ReadFile(filepath.Join(manager.opts.HostRoot, injection.ReadOnlyMounts[destination]))
				RequireNoError(t, err)
				return string(content)
			}
			RequireNoError(t,
				CheckValue(overridePath, readMountedFile(overridePath), testCase.expectedOverrides),
				CheckValue("the variables", formatOverrideFile(injection.Env), testCase.expectedOverrides),
				CheckValue(preloadPath, readMountedFile(preloadPath), model.LibraryCapPath+"\n"),
				CheckValue(model.LibraryCapPath, readMountedFile(model.LibraryCapPath), "\x7fELF"),
			)
		})
	}
}
