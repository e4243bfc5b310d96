package nvidia

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi/transform/root"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

const (
	// tegraCSVPattern matches the files that list the devices and libraries of a Jetson.
	tegraCSVPattern  = "/etc/nvidia-container-runtime/host-files-for-container.d/*.csv"
	tegraReleasePath = "/etc/nv_tegra_release"
	// mpsProgramPrefix starts the names of the MPS control program and server. With the first, a container could stop
	// the server that it shares with other pods.
	mpsProgramPrefix = "nvidia-cuda-mps-"
)

// cdiGenerator runs the generator of the NVIDIA Container Toolkit, and corrects its results for a process that sees the
// node under a host root. A cdiGenerator is immutable, and safe for concurrent use.
type cdiGenerator struct {
	hostRoot string
	// driverRoot and devRoot are directories on the node. devRoot contains the driver's dev directory.
	driverRoot string
	devRoot    string
	isTegra    bool

	toolkit nvcdi.Interface
	// commonEdits has the libraries, control devices and hooks that every container needs.
	commonEdits cdispec.ContainerEdits
}

func newCDIGenerator(opts Options, driverRoot string, nvmlLibrary nvml.Interface) (*cdiGenerator, error) {
	g := &cdiGenerator{hostRoot: opts.HostRoot, driverRoot: driverRoot, devRoot: "/", isTegra: isTegra(opts.HostRoot)}
	// A driver container has its own dev directory. A driver that is installed on the node uses /dev.
	if fileExists(g.toAgentPath(driverRoot), "dev/nvidiactl") {
		g.devRoot = driverRoot
	}
	if !g.isTegra && !fileExists(g.toAgentPath(g.devRoot), "dev/nvidia-uvm") {
		// The generator would omit the node without an error, and CUDA would fail in every container.
		return nil, errors.New("/dev/nvidia-uvm is missing; run `nvidia-modprobe -u -c0` on the node")
	}

	toolkit, err := nvcdi.New(append(g.listPlatformOptions(),
		nvcdi.WithNvmlLib(nvmlLibrary),
		nvcdi.WithLogger(toolkitLogger{logger: opts.Logger}),
		nvcdi.WithDriverRoot(g.toAgentPath(driverRoot)),
		nvcdi.WithDevRoot(g.toAgentPath(g.devRoot)),
		// This hook reads its limit from the container's own environment, and fails the container on any error.
		nvcdi.WithDisabledHooks("apply-cuda-memory-limits"),
		// A second loaded library would also prevent the driver from being unloaded.
		nvcdi.WithFeatureFlags(nvcdi.FeatureDisableNvsandboxUtils),
	)...)
	if err != nil {
		return nil, fmt.Errorf("creating the CDI generator: %w", err)
	}
	g.toolkit = toolkit
	g.commonEdits, err = g.generateCommonEdits()
	if err != nil {
		return nil, err
	}
	return g, nil
}

// toAgentPath converts a path on the node to the path of the same file in the agent's container.
func (g *cdiGenerator) toAgentPath(nodePath string) string {
	return hostfs.Resolve(g.hostRoot, nodePath)
}

// listPlatformOptions returns the options that tell the toolkit's generator how to find the driver's files.
func (g *cdiGenerator) listPlatformOptions() []nvcdi.Option {
	if g.isTegra {
		return []nvcdi.Option{nvcdi.WithMode(nvcdi.ModeCSV), nvcdi.WithCSVFiles(hostfs.Glob(g.hostRoot, tegraCSVPattern))}
	}
	options := []nvcdi.Option{nvcdi.WithMode(nvcdi.ModeNvml)}
	agentDriverRoot := g.toAgentPath(g.driverRoot)
	if findLibraryWithToolkit(agentDriverRoot, nvmlLibraryName) == "" {
		libraryDir := filepath.Dir(findLibrary(agentDriverRoot, nvmlLibraryName))
		options = append(options, nvcdi.WithLibrarySearchPaths([]string{libraryDir}))
	}
	return options
}

func (g *cdiGenerator) generateCommonEdits() (cdispec.ContainerEdits, error) {
	generated, err := g.toolkit.GetCommonEdits()
	if err != nil {
		return cdispec.ContainerEdits{}, fmt.Errorf("finding the driver's libraries: %w", err)
	}
	edits, err := g.convertToNodePaths(*generated.ContainerEdits)
	if err != nil {
		return cdispec.ContainerEdits{}, err
	}
	edits.Mounts = slices.DeleteFunc(edits.Mounts, func(mount *cdispec.Mount) bool {
		return strings.HasPrefix(filepath.Base(mount.ContainerPath), mpsProgramPrefix)
	})

	// The toolkit follows an absolute link into the agent's image, and then omits the file. It also looks for the
	// release file of a Jetson there.
	paths := []string{"/usr/bin/nvidia-smi"}
	if g.isTegra {
		paths = append(listTegraFiles(g.hostRoot), tegraReleasePath)
	}
	for _, path := range paths {
		g.ensureFile(&edits, path)
	}
	return edits, nil
}

// generateDevice returns the entry of the card or MIG instance that has the UUID or index nvmlID.
func (g *cdiGenerator) generateDevice(nvmlID string) (cdispec.Device, error) {
	generatorID := nvmlID
	if g.isTegra {
		generatorID = tegraGPUIndex
	}
	devices, err := g.toolkit.GetDeviceSpecsByID(generatorID)
	if err != nil || len(devices) == 0 {
		return cdispec.Device{}, fmt.Errorf("generating the CDI device for %s: %w", nvmlID, cmp.Or(err, os.ErrNotExist))
	}
	cdiDevice := devices[0]
	cdiDevice.ContainerEdits, err = g.convertToNodePaths(cdiDevice.ContainerEdits)
	return cdiDevice, err
}

// convertToNodePaths rewrites the paths in edits from those that the agent sees to those that the runtime sees.
func (g *cdiGenerator) convertToNodePaths(edits cdispec.ContainerEdits) (cdispec.ContainerEdits, error) {
	agentDriverRoot := g.toAgentPath(g.driverRoot)
	agentDevRoot := g.toAgentPath(g.devRoot)
	transformer := root.NewDriverTransformer(
		root.WithDriverRoot(agentDriverRoot),
		root.WithTargetDriverRoot(g.driverRoot),
		root.WithDevRoot(agentDevRoot),
		root.WithTargetDevRoot(g.devRoot),
	)
	spec := cdispec.Spec{ContainerEdits: edits}
	if err := transformer.Transform(&spec); err != nil {
		return cdispec.ContainerEdits{}, fmt.Errorf("converting the paths of the CDI spec: %w", err)
	}
	// The transformer skips the arguments of hooks. The driver root comes first, because it may be inside the dev root.
	trimLinkRoots(spec.ContainerEdits.Hooks, agentDriverRoot, agentDevRoot)
	return spec.ContainerEdits, nil
}

// ensureFile makes the file at path under the driver root available at the same path in the container, unless edits
// already does. A symbolic link becomes a mount of its final target and a link to that mount.
func (g *cdiGenerator) ensureFile(edits *cdispec.ContainerEdits, path string) {
	agentDriverRoot := g.toAgentPath(g.driverRoot)
	file, err := os.Stat(hostfs.Resolve(agentDriverRoot, path))
	if err != nil || !file.Mode().IsRegular() || hasMount(edits, path) || hasLink(edits, path) {
		return
	}
	target := hostfs.Canonicalize(agentDriverRoot, path)
	if !hasMount(edits, target) {
		addMount(edits, filepath.Join(g.driverRoot, target), target)
	}
	// If only a parent directory is a link, the container may have the same link, and path would replace the mount.
	isLink := target != filepath.Join(hostfs.Canonicalize(agentDriverRoot, filepath.Dir(path)), filepath.Base(path))
	if isLink {
		addLink(edits, target, path)
	}
}

// listTegraFiles returns the libraries and symbolic links that the CSV files of a Jetson list.
func listTegraFiles(hostRoot string) []string {
	var paths []string
	for _, csvPath := range hostfs.Glob(hostRoot, tegraCSVPattern) {
		// The toolkit skips an unreadable file too.
		content, _ := os.ReadFile(csvPath)
		for line := range strings.Lines(string(content)) {
			kind, path, _ := strings.Cut(line, ",")
			kind = strings.TrimSpace(kind)
			if kind == "lib" || kind == "sym" {
				paths = append(paths, filepath.Join("/", strings.TrimSpace(path)))
			}
		}
	}
	return paths
}
