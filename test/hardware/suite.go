package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/intel"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/test/nvmlreplay"
)

// checkTimeout limits one check of one card.
const checkTimeout = 2 * time.Minute

// machine is the hardware under test, which is simulated in this program's own tests.
type machine struct {
	// nvidiaOptions.HostRoot is the root directory for every driver.
	nvidiaOptions nvidia.Options
	startTenant   func(ctx context.Context, config tenantConfig) (*tenant, error)
}

// newDrivers returns the production drivers. recorder receives their NVML calls.
func newDrivers(options nvidia.Options, recorder *nvmlreplay.Recorder) []device.Driver {
	loadNVML := options.LoadNVML
	options.LoadNVML = func(path string) nvml.Interface { return recorder.Wrap(loadNVML(path)) }
	return []device.Driver{intel.NewDriver(options.HostRoot), nvidia.NewDriver(options)}
}

// cardUnderTest is a card and what the checks have learned about it so far.
type cardUnderTest struct {
	device.Device
	machine  machine
	driver   device.Driver
	hardware v1alpha1.Hardware
	access   device.Access
	// recording receives the card's observation.
	recording *recording
}

// getDriverName returns the name of the card's driver without its version.
func (c *cardUnderTest) getDriverName() string {
	describer, ok := c.Device.(device.DriverDescriber)
	if !ok {
		return "unknown"
	}
	name, _, _ := strings.Cut(describer.DriverName(), " ")
	return name
}

// skipError explains why a check does not apply to a card.
type skipError struct {
	reason string
}

func (e *skipError) Error() string {
	return e.reason
}

func newSkipError(format string, arguments ...any) error {
	return &skipError{reason: fmt.Sprintf(format, arguments...)}
}

// check tests one feature. run returns a description of what it measured.
type check struct {
	name string
	run  func(ctx context.Context, card *cardUnderTest) (string, error)
}

// listChecks returns the checks in the order in which they must run.
func listChecks() []check {
	return []check{
		{name: "inventory", run: checkInventory},
		{name: "topology", run: checkTopology},
		{name: "clocks", run: checkClocks},
		{name: "injection", run: checkInjection},
		{name: "measurement", run: checkMeasurement},
		{name: "cap", run: checkCap},
		{name: "watchdog", run: checkWatchdog},
		{name: "sm-partitions", run: checkSMPartitions},
	}
}

// runSuite runs every check on every card, and prints each outcome to out. It returns the recording also after an error.
func runSuite(ctx context.Context, out io.Writer, target machine) (*recording, error) {
	result := &recording{Version: recordingVersion}
	specDir, err := os.MkdirTemp("", "berth-hardware-test")
	if err != nil {
		return result, fmt.Errorf("creating a directory for the CDI spec: %w", err)
	}
	defer os.RemoveAll(specDir) //nolint:errcheck // The directory is temporary.
	target.nvidiaOptions.CDISpecPath = filepath.Join(specDir, "spec.json")
	target.nvidiaOptions.FallbackCDIHookPath = absentCDIHook

	recorder := nvmlreplay.NewRecorder()
	var errs []error
	for _, driver := range newDrivers(target.nvidiaOptions, recorder) {
		devices, err := driver.ListDevices(ctx)
		errs = append(errs, err)
		for _, gpu := range devices {
			card := &cardUnderTest{Device: gpu, machine: target, driver: driver, recording: result}
			errs = append(errs, runChecks(ctx, out, card))
		}
	}
	result.Calls = recorder.ListCalls()
	if len(result.Outcomes) == 0 {
		errs = append(errs, errors.New("no NVIDIA or Intel GPU was found; check that its driver is installed and loaded"))
	}
	return result, errors.Join(errs...)
}

func runChecks(ctx context.Context, out io.Writer, card *cardUnderTest) error {
	_, _ = fmt.Fprintf(out, "\nCard %s\n", card.Address())
	var failedNames []string
	for _, next := range listChecks() {
		if err := ctx.Err(); err != nil {
			return err
		}
		result := runCheck(ctx, card, next)
		card.recording.Outcomes = append(card.recording.Outcomes, result)
		_, _ = fmt.Fprintf(out, "  %-7s  %-13s  %s\n", result.Status, result.Check, result.Detail)
		if result.Status == statusFailed {
			failedNames = append(failedNames, next.name)
		}
	}
	if len(failedNames) > 0 {
		return fmt.Errorf("card %s failed these checks: %s", card.Address(), strings.Join(failedNames, ", "))
	}
	return nil
}

func runCheck(ctx context.Context, card *cardUnderTest, next check) outcome {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	detail, err := next.run(ctx, card)
	result := outcome{Card: card.Address(), Check: next.name, Status: statusPassed, Detail: detail}
	if err != nil {
		result.Status = statusFailed
		result.Detail = err.Error()
	}
	if _, isSkipped := errors.AsType[*skipError](err); isSkipped {
		result.Status = statusSkipped
	}
	return result
}
