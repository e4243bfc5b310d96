package discovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

// readCard reads the hardware data of gpu, and determines how gpu is injected into containers and how its memory is
// limited.
func readCard(ctx context.Context, gpu device.Device) (*model.Card, error) {
	hardware, err := gpu.ReadHardware(ctx)
	if err != nil {
		return nil, err
	}
	card := &model.Card{Device: gpu, Hardware: &hardware}
	if linkReader, ok := gpu.(device.LinkReader); ok {
		card.Links, err = linkReader.ReadLinks(ctx)
		if err != nil {
			return nil, err
		}
	}

	// The first call to PrepareAccess is slow. Making it here keeps it off the path of container creation.
	access, accessErr := gpu.PrepareAccess(ctx)
	if accessErr != nil {
		card.Fault = fmt.Errorf("the card's devices cannot be injected into containers: %w", accessErr)
	}
	card.DeviceChecksum = model.ComputeDeviceChecksum(access)
	card.NeedsCDI = len(access.CDIDevices) > 0 || card.IsInMIGMode()

	if drainChecker, ok := gpu.(device.DrainChecker); ok {
		if drainErr := drainChecker.CheckDrain(ctx); drainErr != nil {
			card.Fault = drainErr
		}
	}

	hardware.Cap, card.MemoryLimitErr = detectHardCap(ctx, card)
	if errors.Is(accessErr, device.ErrPaused) || errors.Is(card.Fault, device.ErrPaused) || errors.Is(card.MemoryLimitErr, device.ErrPaused) {
		return nil, device.ErrPaused
	}
	if hardware.Cap == "" {
		hardware.Cap = selectFallbackCap(gpu)
	}
	return card, nil
}

// detectHardCap returns the kind of hard memory limit that card supports, or the reason why it supports none.
func detectHardCap(ctx context.Context, card *model.Card) (v1alpha1.CapKind, error) {
	if card.IsInMIGMode() {
		return v1alpha1.CapHardware, nil
	}
	limiter, ok := card.Device.(device.MemoryLimiter)
	if !ok {
		return "", fmt.Errorf("the card's driver %w", device.ErrMemoryLimitUnsupported)
	}
	return limiter.DetectCapKind(ctx)
}

// selectFallbackCap returns the enforcement that remains for a device without a hard memory limit. The watchdog needs
// usage readings.
func selectFallbackCap(gpu device.Device) v1alpha1.CapKind {
	if _, ok := gpu.(device.UsageReader); ok {
		return v1alpha1.CapWatchdog
	}
	return v1alpha1.CapNone
}
