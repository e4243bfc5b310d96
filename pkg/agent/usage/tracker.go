// Package usage samples the VRAM and engine usage of each card, attributes it to containers, and reduces the samples to
// the few values, and the few status updates, that the cluster needs.
package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

const (
	// inactiveRetention is how long a container's record is kept after the container has closed the card, so that the
	// controller also sees short-lived containers.
	inactiveRetention = 10 * time.Minute

	// maxInactiveRecords and maxProcesses bound the size of a GPUCard's status.
	maxInactiveRecords = 64
	maxProcesses       = 16
)

// Tracker accumulates the samples of one card. The zero value is ready to use. It is not safe for concurrent use.
type Tracker struct {
	// IdleDelay is how long a container must have had no load to be reported as idle. 0 means DefaultIdleDelay.
	IdleDelay time.Duration

	records map[model.ContainerKey]*Record
	// processes are the host processes that use the most VRAM, largest first.
	processes     []v1alpha1.ProcessUsage
	ungrantedVRAM size.Bytes
	sampledAt     time.Time
	idle          idleTracker
	power         model.PowerReading
	// hasContainers is true if any container had the card open in the latest sample.
	hasContainers bool
	publisher     publisher
}

// AddSample processes one sample, and reports whether the result of Published has changed.
func (t *Tracker) AddSample(sample model.UsageSample) (isPublished bool) {
	powerShares := attributePower(&sample)
	for index, reading := range sample.Containers {
		record := t.getOrCreateRecord(reading, sample.At)
		if record == nil {
			continue
		}
		record.addReading(reading, sample.At, sample.CardVRAM)
		if powerShares == nil {
			record.power = powerHistory{}
		} else {
			record.addPowerShare(powerShares[index], sample.At)
		}
	}
	t.idle.addSample(&sample)
	t.power = sample.Power
	t.hasContainers = len(sample.Containers) > 0
	t.expireInactiveRecords(sample.At)
	t.processes = listLargestProcesses(sample.Processes)
	t.ungrantedVRAM = sample.SumUngrantedVRAM()
	t.sampledAt = sample.At
	return t.publisher.publishIfMaterial(t)
}

// AddPeaks raises the peaks of the containers in sample, which has no load. The next AddSample publishes them.
func (t *Tracker) AddPeaks(sample model.UsageSample) {
	for _, reading := range sample.Containers {
		if record := t.getOrCreateRecord(reading, sample.At); record != nil {
			record.updateHourlyPeak(reading.VRAM, sample.At)
		}
	}
}

// getOrCreateRecord returns the record of the container of reading, which was taken at now. It returns nil for a
// container that has never allocated VRAM.
func (t *Tracker) getOrCreateRecord(reading model.UsageReading, now time.Time) *Record {
	record := t.records[reading.ContainerKey]
	if record != nil || (reading.VRAM == 0 && reading.KernelPeak == 0) {
		return record
	}
	if t.records == nil {
		t.records = map[model.ContainerKey]*Record{}
	}
	record = &Record{UsageReading: reading, firstSeenAt: now, lastSeenAt: now}
	t.records[reading.ContainerKey] = record
	return record
}

// CopyConfirmedSpillTo sets the Spill of readings, which must be those of the latest AddSample. It omits system RAM that
// may be a host buffer, because the watchdog stops containers for the result.
func (t *Tracker) CopyConfirmedSpillTo(readings []model.UsageReading) {
	for i := range readings {
		record := t.records[readings[i].ContainerKey]
		// A stopped container may still have a reading, under the same key as its replacement.
		if record != nil && record.ContainerID == readings[i].ContainerID {
			readings[i].Spill = record.confirmedSpill
		}
	}
}

// expireInactiveRecords clears the current usage of each record that is missing from the sample taken at now, and
// deletes such records beyond inactiveRetention or maxInactiveRecords.
func (t *Tracker) expireInactiveRecords(now time.Time) {
	var inactive []*Record
	for _, record := range t.records {
		if record.lastSeenAt.Before(now) {
			record.clearCurrentUsage()
			inactive = append(inactive, record)
		}
	}
	slices.SortFunc(inactive, func(a, b *Record) int { return b.lastSeenAt.Compare(a.lastSeenAt) })
	for index, record := range inactive {
		if index >= maxInactiveRecords || now.Sub(record.lastSeenAt) > inactiveRetention {
			delete(t.records, record.ContainerKey)
		}
	}
}

// listLargestProcesses sums clients by process, and returns up to maxProcesses processes, largest first.
func listLargestProcesses(clients []device.Client) []v1alpha1.ProcessUsage {
	vramByProcess := map[device.Process]size.Bytes{}
	for _, client := range clients {
		if client.VRAM > 0 {
			vramByProcess[client.Process] += client.VRAM
		}
	}
	processes := slices.SortedFunc(maps.Keys(vramByProcess), func(a, b device.Process) int {
		return cmp.Or(cmp.Compare(vramByProcess[b], vramByProcess[a]), cmp.Compare(a.PID, b.PID))
	})
	var usages []v1alpha1.ProcessUsage
	for _, process := range processes[:min(len(processes), maxProcesses)] {
		usages = append(usages, v1alpha1.ProcessUsage{
			PID:     int32(process.PID),
			Command: process.Command,
			VRAM:    vramByProcess[process].Quantity(),
		})
	}
	return usages
}

// IsActive reports whether the card has users, or a change that has not been published yet.
func (t *Tracker) IsActive() bool {
	if t.ungrantedVRAM > 0 || t.publisher.hasPendingChange {
		return true
	}
	for _, record := range t.records {
		if record.VRAM > 0 {
			return true
		}
	}
	return false
}

// ListRecords returns a copy of each container's record, in no particular order.
func (t *Tracker) ListRecords() []Record {
	records := make([]Record, 0, len(t.records))
	for _, record := range t.records {
		recordCopy := *record
		recordCopy.hourlyPeaks = slices.Clone(record.hourlyPeaks)
		records = append(records, recordCopy)
	}
	return records
}

// Published returns the usage as of its last material change, or nil before the first sample.
func (t *Tracker) Published() *v1alpha1.Usage {
	return t.publisher.usage
}

// BuildLatestUsage returns the usage as of the last sample.
func (t *Tracker) BuildLatestUsage() *v1alpha1.Usage {
	total := t.ungrantedVRAM
	var containers []v1alpha1.ContainerUsage
	for _, record := range t.records {
		if record.Budget > 0 {
			total += record.VRAM
		}
		containers = append(containers, record.buildContainerUsage())
	}
	slices.SortFunc(containers, func(a, b v1alpha1.ContainerUsage) int {
		return cmp.Or(cmp.Compare(a.PodUID, b.PodUID), cmp.Compare(a.Container, b.Container))
	})
	return &v1alpha1.Usage{
		ObservedAt: metav1.NewTime(t.sampledAt).Rfc3339Copy(),
		Total:      total.CeilMi().Quantity(),
		Ungranted:  t.ungrantedVRAM.Quantity(),
		Containers: containers,
		Processes:  t.processes,
		Idle:       t.listIdleContainers(),
		Watts:      roundWatts(t.power.Watts),
		ClockMHz:   t.power.ClockMHz,
	}
}

func (t *Tracker) listIdleContainers() []v1alpha1.IdleContainer {
	return t.idle.listIdle(t.sampledAt.Add(-cmp.Or(t.IdleDelay, DefaultIdleDelay)))
}
