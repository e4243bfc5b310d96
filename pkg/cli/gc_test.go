package cli_test

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/berth-sh/berth/pkg/cli"
	"github.com/berth-sh/berth/test/fixture"
)

func readGCPercent() uint64 {
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

func TestGCPercentIsRestoredAfterFirstCollection(t *testing.T) {
	t.Setenv("GOGC", "")
	expected := readGCPercent()

	cli.DelayFirstGarbageCollection(time.Hour)

	fixture.WaitUntil(t, func() error {
		runtime.GC()
		return fixture.CheckValue("GOGC", readGCPercent(), expected)
	})
}

func TestGCPercentIsRestoredAfterMaxDelay(t *testing.T) {
	t.Setenv("GOGC", "")
	expected := readGCPercent()

	cli.DelayFirstGarbageCollection(time.Millisecond)

	fixture.WaitUntil(t, func() error { return fixture.CheckValue("GOGC", readGCPercent(), expected) })
}

func TestGCPercentFromEnvironmentIsKept(t *testing.T) {
	t.Setenv("GOGC", "100")
	expected := readGCPercent()

	cli.DelayFirstGarbageCollection(time.Hour)

	fixture.RequireNoError(t, fixture.CheckValue("GOGC", readGCPercent(), expected))
}
