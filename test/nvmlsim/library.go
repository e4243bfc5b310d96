// Package nvmlsim simulates NVIDIA's management library (NVML) without hardware. Unlike the mocks of go-nvml, the
// simulator rejects the calls that a driver rejects. A call that is not simulated panics.
//
// Methods that implement an NVML interface keep NVML's names. The other exported methods let a test control and inspect
// the simulation.
package nvmlsim

import (
	"errors"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// DriverVersion is the version of the simulated driver.
const DriverVersion = "615.71.09"

// Library implements nvml.Interface. A Library is safe for concurrent use.
type Library struct {
	// Interface is nil, so that a method that is not simulated panics.
	nvml.Interface
	// GPUs holds the cards in the order of their indexes.
	GPUs []*GPU

	// mu also guards the state of the GPUs and of their instances.
	mu sync.Mutex
	// initCount is the number of Init calls without a matching Shutdown.
	initCount      int
	faultsByMethod map[string]func() nvml.Return
	missingSymbols map[string]bool
	eventSet       *eventSet
	accounting     Accounting
}

// New returns a Library with one GPU for each element of cards.
func New(cards ...v1alpha1.Hardware) *Library {
	l := &Library{faultsByMethod: map[string]func() nvml.Return{}, missingSymbols: map[string]bool{}}
	for index, hardware := range cards {
		l.GPUs = append(l.GPUs, newGPU(l, index, hardware))
	}
	return l
}

// Load returns l. It has the signature of nvidia.Options.LoadNVML.
func (l *Library) Load(string) nvml.Interface { return l }

// InjectFault makes each call of method run fault first. If fault returns an error code, the call returns that code. A
// nil fault removes the injection.
func (l *Library) InjectFault(method string, fault func() nvml.Return) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faultsByMethod[method] = fault
}

// FailMethod makes every later call of method return code.
func (l *Library) FailMethod(method string, code nvml.Return) {
	l.InjectFault(method, func() nvml.Return { return code })
}

// SetSymbolMissing sets whether the library lacks symbol, as an older version would.
func (l *Library) SetSymbolMissing(symbol string, isMissing bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.missingSymbols[symbol] = isMissing
}

// IsInUse reports whether the library is initialized, which would prevent the kernel driver from being unloaded.
func (l *Library) IsInUse() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.initCount > 0
}

// execute simulates a call of an NVML function. It applies any injected fault, and then runs body with l.mu held.
func (l *Library) execute(method string, body func() nvml.Return) nvml.Return {
	// A fault may block, so it runs without the lock.
	l.mu.Lock()
	fault := l.faultsByMethod[method]
	l.mu.Unlock()
	if fault != nil {
		if ret := fault(); ret != nvml.SUCCESS {
			return ret
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.initCount == 0 && method != "Init" {
		return nvml.ERROR_UNINITIALIZED
	}
	return body()
}

// query is execute for a function that returns a value.
func (l *Library) query[T any](method string, body func() (T, nvml.Return)) (T, nvml.Return) {
	var result T
	ret := l.execute(method, func() nvml.Return {
		value, ret := body()
		result = value
		return ret
	})
	return result, ret
}

// Init is reference-counted, as in NVML.
func (l *Library) Init() nvml.Return {
	return l.execute("Init", func() nvml.Return {
		l.initCount++
		return nvml.SUCCESS
	})
}

func (l *Library) Shutdown() nvml.Return {
	return l.execute("Shutdown", func() nvml.Return {
		l.initCount--
		return nvml.SUCCESS
	})
}

func (l *Library) Extensions() nvml.ExtendedInterface { return l }

func (l *Library) LookupSymbol(symbol string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.missingSymbols[symbol] {
		return errors.New("undefined symbol")
	}
	return nil
}

func (l *Library) SystemGetDriverVersion() (string, nvml.Return) {
	return DriverVersion, nvml.SUCCESS
}

func (l *Library) DeviceGetCount() (int, nvml.Return) {
	return l.query("DeviceGetCount", func() (int, nvml.Return) { return len(l.GPUs), nvml.SUCCESS })
}

func (l *Library) DeviceGetHandleByIndex(index int) (nvml.Device, nvml.Return) {
	gpu := l.GPUs[index]
	return gpu.queryConstant[nvml.Device]("DeviceGetHandleByIndex", gpu)
}

func (l *Library) DeviceGetHandleByPciBusId(address string) (nvml.Device, nvml.Return) {
	for _, gpu := range l.GPUs {
		if gpu.hardware.Address == address {
			return gpu.queryConstant[nvml.Device]("DeviceGetHandleByPciBusId", gpu)
		}
	}
	return nil, nvml.ERROR_NOT_FOUND
}

func (l *Library) DeviceGetHandleByUUID(uuid string) (nvml.Device, nvml.Return) {
	return l.query("DeviceGetHandleByUUID", func() (nvml.Device, nvml.Return) {
		for _, gpu := range l.GPUs {
			if gpu.UUID() == uuid {
				return gpu, nvml.SUCCESS
			}
			for _, migDevice := range gpu.listMIGDevicesLocked() {
				if migDevice.uuid == uuid {
					return migDevice, nvml.SUCCESS
				}
			}
		}
		return nil, nvml.ERROR_NOT_FOUND
	})
}
