package nvidia

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi/spec"
	"tags.cncf.io/container-device-interface/pkg/parser"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

const (
	cdiClass = "nvidia"
	// defaultCDISpecPath is a path on the node.
	defaultCDISpecPath = "/run/cdi/berth-nvidia.json"
)

// cdiSpecWriter maintains the CDI spec from which the container runtime injects NVIDIA's devices and libraries. Each
// session has its own.
type cdiSpecWriter struct {
	opts       Options
	driverRoot string
	nvml       nvml.Interface
	// path is the spec file as the agent sees it.
	path string

	// setup and savedNVMLIDs are read without a lock, so that the creation of a container waits for no other device.
	// setup is nil until initialize has succeeded. savedNVMLIDs is a copy of nvmlIDs as of the last write.
	setup        atomic.Pointer[cdiSetup]
	savedNVMLIDs atomic.Pointer[map[string]string]

	// setupMu serializes the changes of setup. It is acquired before mu.
	setupMu sync.Mutex

	// mu is never held during a call to NVML, so that a hung card does not block the entries of the others.
	mu sync.Mutex
	// devices and nvmlIDs are keyed by the name of the CDI device.
	devices map[string]cdispec.Device
	nvmlIDs map[string]string
}

// cdiSetup is the part of the spec that depends only on the installed driver and toolkit. It is immutable.
type cdiSetup struct {
	generator   *cdiGenerator
	hookProgram cdiHookProgram
	// commonEdits are those of generator, without the hooks that hookProgram does not support.
	commonEdits cdispec.ContainerEdits
}

// cdiDeviceRequest identifies a card or MIG instance to add to the spec.
type cdiDeviceRequest struct {
	// name is the name of the CDI device.
	name string
	// nvmlID is the UUID or the index of the device in NVML.
	nvmlID string
	// cardNodePath, if set, is a device node that the generated entry must have.
	cardNodePath string
	// listCapabilityNodes, if set, returns the device nodes that give a container access to a MIG instance.
	listCapabilityNodes func() ([]*cdispec.DeviceNode, error)
}

func newCDISpecWriter(opts Options, driverRoot string, nvmlLibrary nvml.Interface) *cdiSpecWriter {
	path := opts.CDISpecPath
	if path == "" {
		path = hostfs.Resolve(opts.HostRoot, defaultCDISpecPath)
	}
	return &cdiSpecWriter{
		opts:       opts,
		driverRoot: driverRoot,
		nvml:       nvmlLibrary,
		path:       path,
		devices:    map[string]cdispec.Device{},
		nvmlIDs:    map[string]string{},
	}
}

// initialize discovers the libraries, control devices and hooks that every container needs. After the first success it
// does so again only if the node's toolkit has been replaced, and then updates the spec.
func (w *cdiSpecWriter) initialize() error {
	hookProgram, err := findCDIHookProgram(w.opts)
	if err != nil {
		return err
	}
	if w.isSetUpFor(hookProgram) {
		return nil
	}
	w.setupMu.Lock()
	defer w.setupMu.Unlock()
	if w.isSetUpFor(hookProgram) {
		return nil
	}

	generator, err := newCDIGenerator(w.opts, w.driverRoot, w.nvml)
	if err != nil {
		return err
	}
	commonEdits := generator.commonEdits
	commonEdits.Hooks, err = hookProgram.selectSupportedHooks(w.opts, commonEdits.Hooks)
	if err != nil {
		return err
	}
	return w.applySetup(&cdiSetup{generator: generator, hookProgram: hookProgram, commonEdits: commonEdits})
}

func (w *cdiSpecWriter) isSetUpFor(hookProgram cdiHookProgram) bool {
	setup := w.setup.Load()
	return setup != nil && setup.hookProgram.isSameFile(hookProgram)
}

// applySetup saves the existing entries with setup, and then makes setup the current one.
func (w *cdiSpecWriter) applySetup(setup *cdiSetup) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Until the first entry is added, the file of the agent's previous run remains in use.
	if len(w.devices) > 0 {
		if err := w.saveLocked(setup); err != nil {
			return err
		}
	}
	w.setup.Store(setup)
	return nil
}

// ensureDevice adds the requested device to the spec unless it is already there, and returns its Access.
func (w *cdiSpecWriter) ensureDevice(request cdiDeviceRequest) (device.Access, error) {
	if err := w.initialize(); err != nil {
		return device.Access{}, err
	}
	if !w.isSaved(request) {
		if err := w.addDevice(request); err != nil {
			return device.Access{}, err
		}
	}
	return device.Access{CDIDevices: []string{parser.QualifiedName(v1alpha1.Group, cdiClass, request.name)}}, nil
}

// isSaved reports whether the spec file exists, and was last written with the requested device.
func (w *cdiSpecWriter) isSaved(request cdiDeviceRequest) bool {
	savedIDs := w.savedNVMLIDs.Load()
	return savedIDs != nil && (*savedIDs)[request.name] == request.nvmlID && fileExists(w.path)
}

// addDevice generates the entry for request, and saves the spec with that entry. initialize must have succeeded.
func (w *cdiSpecWriter) addDevice(request cdiDeviceRequest) error {
	cdiDevice, err := w.setup.Load().generator.generateDevice(request.nvmlID)
	if err != nil {
		return err
	}
	if err := request.ensureDeviceNodes(&cdiDevice.ContainerEdits); err != nil {
		return err
	}
	cdiDevice.Name = request.name

	w.mu.Lock()
	defer w.mu.Unlock()
	w.devices[request.name] = cdiDevice
	w.nvmlIDs[request.name] = request.nvmlID
	return w.saveLocked(w.setup.Load())
}

// ensureDeviceNodes checks that edits has the device node of the card, and adds the capability nodes that edits lacks.
func (r cdiDeviceRequest) ensureDeviceNodes(edits *cdispec.ContainerEdits) error {
	// The generator omits a device node that the host lacks, without an error.
	if r.cardNodePath != "" && !hasDeviceNode(edits, r.cardNodePath) {
		minor := strings.TrimPrefix(r.cardNodePath, deviceNodePrefix)
		return fmt.Errorf("%s is missing; run `nvidia-modprobe -c%s` on the node", r.cardNodePath, minor)
	}
	if r.listCapabilityNodes == nil {
		return nil
	}

	nodes, err := r.listCapabilityNodes()
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if !hasDeviceNode(edits, node.Path) {
			edits.DeviceNodes = append(edits.DeviceNodes, node)
		}
	}
	return nil
}

// removeDevice removes the named device from the spec, if it is there.
func (w *cdiSpecWriter) removeDevice(name string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, ok := w.devices[name]; !ok {
		return nil
	}
	delete(w.devices, name)
	delete(w.nvmlIDs, name)
	return w.saveLocked(w.setup.Load())
}

// saveLocked writes the spec file, or deletes the file if there are no devices. In read-only mode it does nothing.
func (w *cdiSpecWriter) saveLocked(setup *cdiSetup) error {
	if w.opts.ReadOnly {
		return nil
	}
	if len(w.devices) == 0 {
		// A CDI spec without devices is invalid.
		w.savedNVMLIDs.Store(&map[string]string{})
		return os.RemoveAll(w.path)
	}
	var devices []cdispec.Device
	for _, name := range slices.Sorted(maps.Keys(w.devices)) {
		cdiDevice := w.devices[name]
		cdiDevice.ContainerEdits = setup.hookProgram.applyPath(cdiDevice.ContainerEdits)
		devices = append(devices, cdiDevice)
	}
	fullSpec, err := spec.New(
		spec.WithVendor(v1alpha1.Group),
		spec.WithClass(cdiClass),
		spec.WithDeviceSpecs(devices),
		spec.WithEdits(setup.hookProgram.applyPath(setup.commonEdits)),
		spec.WithNoSimplify(true),
	)
	if err != nil {
		return fmt.Errorf("building the CDI spec: %w", err)
	}
	if err := fullSpec.Save(w.path); err != nil {
		return fmt.Errorf("saving the CDI spec: %w", err)
	}
	w.savedNVMLIDs.Store(new(maps.Clone(w.nvmlIDs)))
	return nil
}
