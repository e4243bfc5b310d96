package nvmlsim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// MemoryLimitSymbol is the NVML function that drivers before R615 lack.
const MemoryLimitSymbol = "nvmlDeviceSetMemoryLimits_v1"

// ErrOutOfMemory is the error of an allocation that exceeds the limit of its cgroup.
var ErrOutOfMemory = errors.New("CUDA_ERROR_OUT_OF_MEMORY")

// Accounting is the way in which the kernel driver charges memory to cgroups. The behavior of each comes from memacct.c
// and os-interface.c of NVIDIA's open kernel modules, and from the dmem controller of Linux.
type Accounting int

const (
	// AccountingMisc is the driver's own accounting, on a kernel without dmem. A process belongs to the nearest cgroup
	// that has the misc controller. Only cgroups with a limit are charged, and a limit below the charge is rejected.
	AccountingMisc Accounting = iota
	// AccountingDmemLinux72 is the dmem controller up to Linux 7.2, which ignores a limit below the charge without an
	// error.
	AccountingDmemLinux72
	// AccountingDmemLinux73 is the dmem controller from Linux 7.3, which accepts a limit below the charge. The driver
	// evicts nothing, so only new allocations fail.
	AccountingDmemLinux73
	// AccountingNone is a kernel that has neither controller.
	AccountingNone
)

// SetAccounting selects the accounting of the driver. The default is AccountingMisc.
func (l *Library) SetAccounting(accounting Accounting) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounting = accounting
}

func (a Accounting) usesDmem() bool {
	return a == AccountingDmemLinux72 || a == AccountingDmemLinux73
}

// RegionName returns the name of the card's dmem region. A library without MemoryLimitSymbol uses the format of R610.
func (g *GPU) RegionName() string {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	return g.formatRegionNameLocked()
}

func (g *GPU) formatRegionNameLocked() string {
	if g.library.missingSymbols[MemoryLimitSymbol] {
		return "nvidia/" + strings.TrimSuffix(g.hardware.Address, ".0") + "/vidmem"
	}
	return "nvidia/0000" + strings.ToUpper(g.hardware.Address) + "/vidmem"
}

// MemoryLimit returns the hard limit in bytes of the cgroup at dir, or 0 if there is none.
func (g *GPU) MemoryLimit(dir string) uint64 {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	if limit := g.readLimitLocked(dir); limit != nvml.DEVICE_MEMORY_LIMIT_MAX {
		return limit
	}
	return 0
}

// Allocate simulates cuMemAlloc by a process in the cgroup at dir, and returns the function that frees the memory. The
// allocation is charged to the cgroup, but does not appear in the lists of SetProcesses.
func (g *GPU) Allocate(dir string, bytes uint64) (free func(), err error) {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	if !g.isChargedLocked(dir) {
		return func() {}, nil
	}
	if g.chargedBytes[dir]+bytes > g.readLimitLocked(dir) {
		return nil, ErrOutOfMemory
	}
	g.setChargeLocked(dir, g.chargedBytes[dir]+bytes)
	return func() {
		g.library.mu.Lock()
		defer g.library.mu.Unlock()
		g.setChargeLocked(dir, g.chargedBytes[dir]-bytes)
	}, nil
}

func (g *GPU) isChargedLocked(dir string) bool {
	if g.library.accounting.usesDmem() {
		return hasController(dir, "dmem")
	}
	_, hasLimit := g.memoryLimits[dir]
	return hasLimit && hasController(dir, "misc")
}

func (g *GPU) setChargeLocked(dir string, bytes uint64) {
	g.chargedBytes[dir] = bytes
	if g.library.accounting.usesDmem() {
		// The write fails only if the cgroup has been deleted.
		_ = os.WriteFile(filepath.Join(dir, "dmem.current"), fmt.Appendln(nil, g.formatRegionNameLocked(), bytes), 0o644)
	}
}

// readLimitLocked returns the limit that was set through NVML or, failing that, written to dmem.max.
func (g *GPU) readLimitLocked(dir string) uint64 {
	if limit, ok := g.memoryLimits[dir]; ok {
		return limit
	}
	content, _ := os.ReadFile(filepath.Join(dir, "dmem.max"))
	value, hasRegion := strings.CutPrefix(strings.TrimSpace(string(content)), g.formatRegionNameLocked()+" ")
	limit, err := strconv.ParseUint(value, 10, 64)
	if !g.library.accounting.usesDmem() || !hasRegion || err != nil {
		return nvml.DEVICE_MEMORY_LIMIT_MAX
	}
	return limit
}

// hasController reports whether the parent of the cgroup at dir enables controller for its children. A fake cgroup file
// keeps the plus sign of a write.
func hasController(dir, controller string) bool {
	content, _ := os.ReadFile(filepath.Join(filepath.Dir(dir), "cgroup.subtree_control"))
	return slices.Contains(strings.Fields(strings.ReplaceAll(string(content), "+", "")), controller)
}

func (g *GPU) GetMemoryLimits_v1(dir string) (nvml.MemoryLimits_v1, nvml.Return) {
	return g.query("GetMemoryLimits_v1", func() (nvml.MemoryLimits_v1, nvml.Return) {
		if ret := g.checkMemoryLimitSupportLocked(dir); ret != nvml.SUCCESS {
			return nvml.MemoryLimits_v1{}, ret
		}
		_, hasLimit := g.memoryLimits[dir]
		if g.library.accounting == AccountingMisc && !hasLimit {
			return nvml.MemoryLimits_v1{}, nvml.ERROR_NOT_SUPPORTED
		}
		return nvml.MemoryLimits_v1{HardLimit: g.readLimitLocked(dir), CurrentUsed: g.chargedBytes[dir]}, nvml.SUCCESS
	})
}

func (g *GPU) SetMemoryLimits_v1(dir string, softLimit, hardLimit uint64) nvml.Return {
	if softLimit != 0 {
		panic("a soft limit leaks when its cgroup is deleted")
	}
	return g.execute("SetMemoryLimits_v1", func() nvml.Return {
		if ret := g.checkMemoryLimitSupportLocked(dir); ret != nvml.SUCCESS {
			return ret
		}
		isBelowCharge := hardLimit < g.chargedBytes[dir]
		switch {
		case hardLimit != nvml.DEVICE_MEMORY_LIMIT_MAX && hardLimit > uint64(g.hardware.VRAM.Value()):
			return nvml.ERROR_INVALID_ARGUMENT
		case isBelowCharge && g.library.accounting == AccountingMisc:
			// The kernel driver returns NV_ERR_INVALID_LIMIT. NVML's translation of that code is not published.
			return nvml.ERROR_INVALID_ARGUMENT
		case isBelowCharge && g.library.accounting == AccountingDmemLinux72:
			return nvml.SUCCESS
		default:
			g.memoryLimits[dir] = hardLimit
			return nvml.SUCCESS
		}
	})
}

func (g *GPU) checkMemoryLimitSupportLocked(dir string) nvml.Return {
	if g.library.missingSymbols[MemoryLimitSymbol] {
		// The dynamic loader would terminate the process.
		panic("symbol lookup error")
	}
	if _, err := os.Stat(dir); err != nil {
		return nvml.ERROR_OPERATING_SYSTEM
	}
	if g.isInMIGMode() || g.library.accounting == AccountingNone {
		return nvml.ERROR_NOT_SUPPORTED
	}
	// The driver has no accounting region for a card without memory of its own.
	if g.hardware.VRAM == nil || (g.library.accounting.usesDmem() && !hasController(dir, "dmem")) {
		return nvml.ERROR_NOT_FOUND
	}
	return nvml.SUCCESS
}
