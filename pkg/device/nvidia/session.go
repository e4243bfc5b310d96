package nvidia

import (
	"errors"
	"fmt"
	"os"
	"sync"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
)

var errUnloaded = errors.New("NVIDIA's driver has been unloaded")

// session holds the state that is valid from one initialization of NVML to its shutdown.
type session struct {
	nvml  nvml.Interface
	nvlib nvdevice.Interface
	// library identifies the file that NVML was loaded from.
	library    os.FileInfo
	driverRoot string
	cdiSpec    *cdiSpecWriter
	inspector  *cudaInspector
	// limitProbes has its own lock.
	limitProbes limitProbes
	// events is nil while there is no subscription.
	events nvml.EventSet
	// addressReads is keyed by NVML's index of a card. Only ListDevices uses it.
	addressReads map[int]*addressRead

	mu sync.Mutex
	// subscribedAddresses has the PCI addresses of the cards that are registered with events.
	subscribedAddresses map[string]bool
	// xidFaults holds the fault that an Xid event has reported, by PCI address.
	xidFaults map[string]*device.Fault
	// lastSampleTimestamps holds the timestamp of the newest utilization sample that has been read, by PCI address.
	lastSampleTimestamps map[string]uint64
	// processCaches holds the processes of each card, by PCI address.
	processCaches map[string]*procscan.ProcessCache
}

// withSession calls action with the current session, which cannot be closed until action returns.
func (d *Driver) withSession(action func(*session) error) error {
	callID, err := d.gate.beginCall()
	if err != nil {
		return err
	}
	defer d.gate.endCall(callID)
	current := d.session.Load()
	if current == nil {
		return errUnloaded
	}
	return action(current)
}

// syncSession opens, replaces or closes the session to match the installed driver, and reports whether a session exists.
func (d *Driver) syncSession() (bool, error) {
	if maintenanceErr := d.checkMaintenance(); maintenanceErr != nil {
		d.releaseDriver()
		if d.session.Load() == nil {
			return false, maintenanceErr
		}
		return true, nil
	}
	driverRoot, libraryPath := d.findNVMLLibrary()
	library, err := os.Stat(libraryPath)
	if err != nil {
		// Most nodes have no NVIDIA driver, and need none.
		return false, errors.Join(d.closeSession(), d.checkDriverExpected())
	}
	if current := d.session.Load(); current != nil && os.SameFile(current.library, library) {
		return true, nil
	}
	if err := d.closeSession(); err != nil {
		return false, err
	}

	if d.firstLibrary == nil {
		d.firstLibrary = library
	}
	// A process cannot load a second NVML library. See Options.RestartAgent.
	isLibraryReplaced := !os.SameFile(d.firstLibrary, library)
	if isLibraryReplaced && d.opts.RestartAgent != nil {
		d.opts.RestartAgent()
		return false, errors.New("the agent is restarting, to use NVIDIA's new driver")
	}
	if err := d.openSession(driverRoot, libraryPath, library); err != nil {
		return false, err
	}
	return true, nil
}

func (d *Driver) openSession(driverRoot, libraryPath string, library os.FileInfo) error {
	nvmlLibrary := d.opts.LoadNVML(libraryPath)
	if ret := nvmlLibrary.Init(); ret != nvml.SUCCESS {
		return fmt.Errorf("starting NVML: %w", ret)
	}
	if !hasSymbol(nvmlLibrary, "nvmlDeviceGetMemoryInfo_v2") {
		_ = nvmlLibrary.Shutdown()
		return errors.New("NVIDIA's driver is too old; use R510 or later")
	}

	opened := &session{
		nvml:                 nvmlLibrary,
		nvlib:                nvdevice.New(nvmlLibrary),
		library:              library,
		driverRoot:           driverRoot,
		cdiSpec:              newCDISpecWriter(d.opts, driverRoot, nvmlLibrary),
		inspector:            &cudaInspector{opts: d.opts, driverRoot: driverRoot},
		addressReads:         map[int]*addressRead{},
		subscribedAddresses:  map[string]bool{},
		xidFaults:            map[string]*device.Fault{},
		lastSampleTimestamps: map[string]uint64{},
		processCaches:        map[string]*procscan.ProcessCache{},
	}
	opened.createEventSet()
	d.session.Store(opened)
	d.opts.Logger.Info("Loaded NVML", "library", libraryPath)
	return nil
}

// closeSession shuts NVML down, if it is loaded. It fails during a reset, and while an NVML call is hung.
func (d *Driver) closeSession() error {
	if d.session.Load() == nil {
		return nil
	}
	if err := d.gate.pause(); err != nil {
		return err
	}
	defer d.gate.resume()
	closed := d.session.Swap(nil)
	if closed != nil {
		ret := closed.shutDownNVML()
		d.opts.Logger.Info("Shut down NVML", "result", ret.Error())
	}
	return nil
}

func (s *session) shutDownNVML() nvml.Return {
	if s.events != nil {
		_ = s.events.Free()
		s.events = nil
	}
	return s.nvml.Shutdown()
}

// hasSymbol reports whether the library has a function. A call to a missing function would terminate the process.
func hasSymbol(library nvml.Interface, symbol string) bool {
	return library.Extensions().LookupSymbol(symbol) == nil
}
