package nvmlreplay

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/test/fixture"
)

// replies are the results of queryLibrary.
type replies struct {
	PowerReadings []uint32
	FieldValue    byte
	InstanceID    uint32
	SymbolError   string
	RegisterCode  nvml.Return
}

// newLibrary returns a library with one card, whose power usage rises by 1 mW with each reading.
func newLibrary() nvml.Interface {
	var milliwatts uint32
	events := &mock.EventSet{}
	card := &mock.Device{}
	card.GetPowerUsageFunc = func() (uint32, nvml.Return) {
		milliwatts++
		return milliwatts, nvml.SUCCESS
	}
	card.GetFieldValuesFunc = func(fields []nvml.FieldValue) nvml.Return {
		fields[0].Value[0] = 4
		return nvml.SUCCESS
	}
	card.GetGpuInstancesFunc = func(*nvml.GpuInstanceProfileInfo) ([]nvml.GpuInstance, nvml.Return) {
		instance := &mock.GpuInstance{GetInfoFunc: func() (nvml.GpuInstanceInfo, nvml.Return) {
			return nvml.GpuInstanceInfo{Device: card, Id: 7}, nvml.SUCCESS
		}}
		return []nvml.GpuInstance{instance}, nvml.SUCCESS
	}
	card.RegisterEventsFunc = func(_ uint64, set nvml.EventSet) nvml.Return {
		if set != events {
			return nvml.ERROR_INVALID_ARGUMENT
		}
		return nvml.SUCCESS
	}
	return &mock.Interface{
		DeviceGetHandleByIndexFunc: func(int) (nvml.Device, nvml.Return) { return card, nvml.SUCCESS },
		EventSetCreateFunc:         func() (nvml.EventSet, nvml.Return) { return events, nvml.SUCCESS },
		ExtensionsFunc: func() nvml.ExtendedInterface {
			return &mock.ExtendedInterface{LookupSymbolFunc: func(string) error { return errors.New("undefined symbol") }}
		},
	}
}

func queryLibrary(library nvml.Interface) replies {
	var result replies
	card, _ := library.DeviceGetHandleByIndex(0)
	for range 2 {
		milliwatts, _ := card.GetPowerUsage()
		result.PowerReadings = append(result.PowerReadings, milliwatts)
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	_ = card.GetFieldValues(fields)
	result.FieldValue = fields[0].Value[0]
	instances, _ := card.GetGpuInstances(&nvml.GpuInstanceProfileInfo{Id: 9})
	info, _ := instances[0].GetInfo()
	result.InstanceID = info.Id
	result.SymbolError = library.Extensions().LookupSymbol("nvmlMissing").Error()
	events, _ := library.EventSetCreate()
	result.RegisterCode = card.RegisterEvents(nvml.EventTypeXidCriticalError, events)
	return result
}

func TestReplayReturnsRecordedReplies(t *testing.T) {
	expected := replies{PowerReadings: []uint32{1, 2}, FieldValue: 4, InstanceID: 7, SymbolError: "undefined symbol"}
	recorder := NewRecorder()
	if diff := cmp.Diff(expected, queryLibrary(recorder.Wrap(newLibrary()))); diff != "" {
		t.Errorf("Unexpected replies while recording (-expected +actual):\n%s", diff)
	}

	encoded, err := json.MarshalIndent(recorder.ListCalls(), "", " ")
	fixture.RequireNoError(t, err)
	var calls []Call
	fixture.RequireNoError(t, json.Unmarshal(encoded, &calls))
	replayer := NewReplayer(calls)
	if diff := cmp.Diff(expected, queryLibrary(replayer.Load(""))); diff != "" {
		t.Errorf("Unexpected replies while replaying (-expected +actual):\n%s", diff)
	}
	fixture.RequireNoError(t, replayer.Err())
}

func TestReplayReportsUnrecordedCall(t *testing.T) {
	replayer := NewReplayer(nil)
	_, code := replayer.Load("").DeviceGetHandleByIndex(3)
	fixture.RequireNoError(t,
		fixture.CheckValue("return code", code, nvml.ERROR_UNKNOWN),
		fixture.CheckErrorContains(replayer.Err(), "Library.DeviceGetHandleByIndex[3]: the recording has no reply"),
	)
}

func TestRecorderBoundsRepeatedCalls(t *testing.T) {
	recorder := NewRecorder()
	library := recorder.Wrap(newLibrary())
	for range 100 {
		_, _ = library.DeviceGetHandleByIndex(0)
	}
	fixture.RequireNoError(t, fixture.CheckValue("call count", len(recorder.ListCalls()), maxRepliesPerCall))
}
