package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/device"
)

// These limits bound the disk space that the diagnostics of one card use.
const (
	maxRetainedFaults = 5
	maxCrashDumpBytes = 256 << 20
)

// collectDiagnostics saves the diagnostics of the step's fault, and returns their directory relative to the state
// directory. An error is only logged, because missing diagnostics must not prevent recovery.
func (m *Manager) collectDiagnostics(ctx context.Context, current *step) string {
	cardDir := filepath.Join("faults", current.card.Device.Address())
	// The call may outlive its timeout, so it gets a copy of the state.
	report := v1alpha1.GPUCardStatus{Recovery: current.recovery.DeepCopy(), Usage: m.opts.GetLatestUsage(current.cardName)}
	ctx, cancel := context.WithTimeout(ctx, devicecall.DriverTimeout)
	defer cancel()
	faultDirName, err := devicecall.Call(ctx, func() (string, error) {
		return saveDiagnostics(filepath.Join(m.opts.StateDir, cardDir), report, current.card.Device)
	})
	if err != nil {
		m.opts.Logger.Error(err, "Failed to save all diagnostics of a fault; recovery continues", "card", current.cardName)
	}
	return filepath.Join(cardDir, faultDirName)
}

// saveDiagnostics writes report and the crash dump of gpu, which a reset would destroy, to a new directory in cardDir.
// It returns the name of that directory, also if it returns an error after creating the directory.
func saveDiagnostics(cardDir string, report v1alpha1.GPUCardStatus, gpu device.Device) (faultDirName string, err error) {
	faultDirName = report.Recovery.FaultAt.UTC().Format("20060102T150405Z")
	faultDir := filepath.Join(cardDir, faultDirName)
	if err := os.MkdirAll(faultDir, 0o700); err != nil {
		return "", fmt.Errorf("creating the diagnostics directory: %w", err)
	}
	reportErr := writeReport(filepath.Join(faultDir, "report.json"), report)
	dumpErr := copyCrashDump(filepath.Join(faultDir, "dump"), gpu)
	removeErr := removeOldDiagnostics(cardDir, faultDirName)
	return faultDirName, errors.Join(reportErr, dumpErr, removeErr)
}

func writeReport(path string, report v1alpha1.GPUCardStatus) error {
	content, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return fmt.Errorf("encoding the fault report: %w", err)
	}
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return fmt.Errorf("writing the fault report: %w", err)
	}
	return nil
}

// copyCrashDump copies the crash dump of gpu to path, if the driver has one.
func copyCrashDump(path string, gpu device.Device) error {
	dumper, ok := gpu.(device.CrashDumper)
	if !ok {
		return nil
	}
	dump, err := dumper.OpenCrashDump()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("opening the crash dump: %w", err)
	}
	defer dump.Close() //nolint:errcheck // The dump is only read.

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return fmt.Errorf("creating the copy of the crash dump: %w", err)
	}
	_, copyErr := io.Copy(file, io.LimitReader(dump, maxCrashDumpBytes))
	if err := errors.Join(copyErr, file.Close()); err != nil {
		return fmt.Errorf("copying the crash dump: %w", err)
	}
	return nil
}

// removeOldDiagnostics removes all but the newest maxRetainedFaults directories in cardDir. It never removes the one
// named currentDirName, which may sort first if the system clock has moved backward.
func removeOldDiagnostics(cardDir, currentDirName string) error {
	entries, err := os.ReadDir(cardDir)
	if err != nil {
		return fmt.Errorf("listing old diagnostics: %w", err)
	}
	var errs []error
	for _, entry := range entries[:max(0, len(entries)-maxRetainedFaults)] {
		if entry.Name() != currentDirName {
			errs = append(errs, os.RemoveAll(filepath.Join(cardDir, entry.Name())))
		}
	}
	return errors.Join(errs...)
}
