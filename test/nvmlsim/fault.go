package nvmlsim

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/pkg/device/simulated"
)

// recoveryActionFieldID is NVML_FI_DEV_GET_GPU_RECOVERY_ACTION.
const recoveryActionFieldID = 230

// recoveryActionRebootNode is NVML_GPU_RECOVERY_ACTION_NODE_REBOOT.
const recoveryActionRebootNode = 2

// RaiseXid reports an Xid error, and sets the recovery action that the driver recommends. The driver keeps the need for
// a reboot as a property of the system, so every card then reports it.
func (g *GPU) RaiseXid(xid uint64, recoveryAction uint32) {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	g.recoveryAction = recoveryAction
	if recoveryAction == recoveryActionRebootNode {
		for _, gpu := range g.library.GPUs {
			gpu.recoveryAction = recoveryAction
		}
	}
	if g.isSubscribed {
		event := nvml.EventData{Device: g, EventType: nvml.EventTypeXidCriticalError, EventData: xid}
		g.library.eventSet.pending = append(g.library.eventSet.pending, event)
	}
}

// Reset removes the MIG instances, the memory limits and the fault of the card.
func (g *GPU) Reset() {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	g.resetLocked()
}

func (g *GPU) resetLocked() {
	clear(g.memoryLimits)
	g.instances = nil
	g.placementValidator = simulated.NewCard(g.hardware)
	g.recoveryAction = 0
	g.resetCount++
}

// ResetCount returns how many times the card has been reset.
func (g *GPU) ResetCount() int {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	return g.resetCount
}

// RunSMI simulates nvidia-smi --gpu-reset, which fails while any process has the card open. It has the signature of
// nvidia.Options.RunSMI.
func (l *Library) RunSMI(_ context.Context, _ string, args ...string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, gpu := range l.GPUs {
		if !slices.Equal(args, []string{"--gpu-reset", "-i", gpu.hardware.Address}) {
			continue
		}
		if l.initCount > 0 || len(gpu.processes) > 0 {
			return errors.New("in use by another client")
		}
		gpu.resetLocked()
		return nil
	}
	return fmt.Errorf("invalid arguments %v", args)
}

// eventSet implements nvml.EventSet.
type eventSet struct {
	nvml.EventSet
	library *Library
	pending []nvml.EventData
}

func (l *Library) EventSetCreate() (nvml.EventSet, nvml.Return) {
	return l.query("EventSetCreate", func() (nvml.EventSet, nvml.Return) {
		l.eventSet = &eventSet{library: l}
		return l.eventSet, nvml.SUCCESS
	})
}

func (s *eventSet) Free() nvml.Return {
	return s.library.execute("EventSet.Free", func() nvml.Return {
		for _, gpu := range s.library.GPUs {
			gpu.isSubscribed = false
		}
		return nvml.SUCCESS
	})
}

// Wait returns the oldest pending event, or ERROR_TIMEOUT if there is none. It ignores its timeout, and never blocks.
func (s *eventSet) Wait(uint32) (nvml.EventData, nvml.Return) {
	return s.library.query("EventSet.Wait", func() (nvml.EventData, nvml.Return) {
		if len(s.pending) == 0 {
			return nvml.EventData{}, nvml.ERROR_TIMEOUT
		}
		event := s.pending[0]
		s.pending = s.pending[1:]
		return event, nvml.SUCCESS
	})
}

func (g *GPU) GetSupportedEventTypes() (uint64, nvml.Return) {
	return g.queryConstant[uint64]("GetSupportedEventTypes", nvml.EventTypeXidCriticalError|nvml.EventTypeClock)
}

func (g *GPU) RegisterEvents(eventTypes uint64, _ nvml.EventSet) nvml.Return {
	if eventTypes != nvml.EventTypeXidCriticalError {
		return nvml.ERROR_NOT_SUPPORTED
	}
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	g.isSubscribed = true
	return nvml.SUCCESS
}

func (g *GPU) GetFieldValues(fields []nvml.FieldValue) nvml.Return {
	return g.execute("GetFieldValues", func() nvml.Return {
		if len(fields) != 1 || fields[0].FieldId != recoveryActionFieldID {
			panic("only the recovery action field is simulated")
		}
		binary.NativeEndian.PutUint32(fields[0].Value[:], g.recoveryAction)
		return nvml.SUCCESS
	})
}
