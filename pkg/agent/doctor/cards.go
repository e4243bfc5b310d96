package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/discovery"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// clockResult is the outcome of sampling the clock of one card.
type clockResult struct {
	samples []device.ClockSample
	err     error
}

// checkCards adds a section for each card to report, and reports whether any card is injected through CDI.
func checkCards(ctx context.Context, report *diagnostics.Report, drivers []device.Driver, watchDuration time.Duration) bool {
	// The node name is a placeholder. It becomes part of the GPUCard names, which the report does not show.
	scanner := &discovery.Scanner{Node: "this", Drivers: drivers, Timeout: devicecall.DriverTimeout}
	inventory := scanner.Scan(ctx)
	if inventory.DriverErr != nil {
		report.StartSection("Drivers")
		report.AddFailure("Driver", inventory.DriverErr.Error(), "fix the driver, and check that this command runs as root")
	} else if len(inventory.Cards) == 0 {
		report.StartSection("Cards")
		report.AddFailure("Cards", "no Intel or NVIDIA GPU has a driver loaded",
			"load xe, i915 or NVIDIA's driver; in a container, pass --host-root")
	}

	var cards []*model.Card
	needsCDI := false
	for _, name := range slices.Sorted(maps.Keys(inventory.Cards)) {
		card := inventory.Cards[name]
		cards = append(cards, card)
		needsCDI = needsCDI || card.NeedsCDI
	}
	clockResults := sampleAllClocks(ctx, cards, watchDuration)
	for i, card := range cards {
		checkCard(report, card, clockResults[i])
	}
	return needsCDI
}

// sampleAllClocks samples the cards concurrently, and returns one result per card.
func sampleAllClocks(ctx context.Context, cards []*model.Card, duration time.Duration) []clockResult {
	results := make([]clockResult, len(cards))
	if duration <= 0 {
		return results
	}
	var wg sync.WaitGroup
	for i, card := range cards {
		if reader, ok := card.Device.(device.ClockReader); ok && card.Hardware != nil {
			wg.Go(func() { results[i] = sampleClock(ctx, reader, duration) })
		}
	}
	wg.Wait()
	return results
}

func checkCard(report *diagnostics.Report, card *model.Card, clock clockResult) {
	address := card.Device.Address()
	report.StartSection("Card " + address)
	if card.Hardware != nil {
		checkModel(report, card.Hardware)
		if describer, ok := card.Device.(device.DriverDescriber); ok {
			report.AddPass("Driver", describer.DriverName())
		}
		checkCap(report, card.Hardware.Cap, card.MemoryLimitErr)
		report.AddPass("Partitions", describePartitioning(card.Hardware))
		checkPower(report, card.Hardware)
	}
	if card.Fault != nil {
		report.AddFailure("Device", card.Fault.Error(),
			fmt.Sprintf("resolve the device fault; card %s stays NotReady until then", address))
	}
	if clock.err != nil {
		report.AddWarning("Clock", "the clock cannot be read: "+clock.err.Error(),
			"do not run deadline-bound pods on this card, because throttling would not be detected")
	} else if len(clock.samples) > 0 {
		checkClock(report, clock.samples, false)
	}
}

func checkModel(report *diagnostics.Report, hardware *v1alpha1.Hardware) {
	if hardware.VRAM == nil {
		report.AddWarning("Model", hardware.Model+", of unknown size", "set spec.vram on its GPUCard")
		return
	}
	report.AddPass("Model", fmt.Sprintf("%s, %s", hardware.Model, size.FromQuantity(hardware.VRAM)))
}

// checkCap warns if the configuration of the node, rather than the hardware, prevents a hard cap.
func checkCap(report *diagnostics.Report, kind v1alpha1.CapKind, memoryLimitErr error) {
	if memoryLimitErr == nil {
		report.AddPass("Cap", string(kind))
		return
	}
	message := fmt.Sprintf("%s, since %v", kind, memoryLimitErr)
	if errors.Is(memoryLimitErr, device.ErrMemoryLimitUnsupported) {
		report.AddPass("Cap", message)
		return
	}
	report.AddWarning("Cap", message, "for a hard cap use cgroup v2, and on Intel Linux 6.14 or later")
}

func describePartitioning(hardware *v1alpha1.Hardware) string {
	if len(hardware.MIGProfiles) > 0 {
		return fmt.Sprintf("MIG, with %d profiles", len(hardware.MIGProfiles))
	}
	sms := hardware.SMs
	if sms.Count == 0 {
		return "none: a deadline-bound pod needs the whole card"
	}
	enforcement := "not enforced: each application must create its Green Context"
	if sms.Mechanism == v1alpha1.SMMechanismMPS {
		enforcement = "enforced by MPS"
	}
	return fmt.Sprintf("%d SMs, from %d in steps of %d, %s", sms.Count, sms.RoundUp(1), sms.Alignment, enforcement)
}

func checkPower(report *diagnostics.Report, hardware *v1alpha1.Hardware) {
	mode := cmp.Or(hardware.PowerMode, "default")
	if hardware.PowerCapWatts > 0 {
		report.AddPass("Power", fmt.Sprintf("mode %s, with a power limit of %d W", mode, hardware.PowerCapWatts))
		return
	}
	report.AddWarning("Power", fmt.Sprintf("mode %s, with no known power limit", mode),
		"to share this card with a deadline-bound pod, set powerBudgetWatts in a GPUPolicy")
}
