package usage_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/usage"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestWatchPrintsOnlyChangedReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const refreshInterval = 2 * time.Second
		cluster := newCurrentCluster(t, clitest.NewFactory(nil).FakeClock.Now())
		f := clitest.NewFactory(cluster.Clients())
		streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
		cmd := usage.NewCommand(f, streams)
		cmd.SetArgs([]string{"--watch", "-o=json"})
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)

		go func() { result <- cmd.ExecuteContext(ctx) }()
		synctest.Wait()
		// Only the idle time changes before the second refresh.
		f.FakeClock.Step(refreshInterval)
		synctest.Wait()
		cluster.AddTenant(fixture.NewPod("added", "vram=1Gi", fixture.WithNamespace("added")), unmeasuredCard, size.Gi)
		f.FakeClock.Step(refreshInterval)
		synctest.Wait()
		cancel()

		fixture.RequireNoError(t, <-result,
			fixture.CheckValue("count of reports", strings.Count(stdout.String(), `"kind": "UsageReport"`), 2),
			fixture.CheckContains(stdout.String(), `"namespace": "added"`))
	})
}
