package benchmark

import (
	"flag"
	"path/filepath"
	"sync"
	"testing"

	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/process"
)

//nolint:gochecknoglobals // Test flags must exist before the tests start.
var baselinePath = flag.String("baseline", "", "Absolute path of another build of berth-scheduler, for BenchmarkBaseline.")

// newBaselineScheduler returns the build that -baseline names, with the same credentials and requests as the current one.
func newBaselineScheduler() schedulerUnderTest {
	return schedulerUnderTest{
		name: "baseline",
		start: func(env *testEnv) *process.Process {
			config, err := env.NewServiceAccountConfig(env.Context(), sandbox.Scheduler)
			env.RequireNoError(err)
			scheduler, err := env.StartProcess(env.Context(), *baselinePath, config)
			env.RequireNoError(err)
			return scheduler
		},
		formatLimits: formatBerthLimits,
	}
}

// BenchmarkBaseline alternates runs of the current berth-scheduler and of -baseline on nodes of eight H100s.
// On the baseline's line, berth-x is the current rate divided by the baseline's.
func BenchmarkBaseline(b *testing.B) {
	if *baselinePath == "" {
		b.Skip("-baseline is not set")
	}
	if !filepath.IsAbs(*baselinePath) {
		b.Fatalf("-baseline=%s is not an absolute path", *baselinePath)
	}
	b.Run("500", func(b *testing.B) {
		compareWithBaseline(b, 500)
	})
	b.Run("5000", func(b *testing.B) {
		compareWithBaseline(b, 5000)
	})
}

func compareWithBaseline(b *testing.B, nodeCount int) {
	env := startH100Env(b, nodeCount, false)
	compare := func(name string, load benchmarkCase) {
		env.compareSchedulers(b, name, load, newBerthScheduler(), newBaselineScheduler())
	}
	backlog := sampleBudgets(3000)
	getTenants := sync.OnceValue(env.storeTenants)
	compare("backlog", benchmarkCase{backlog: backlog})
	compare("preferences", benchmarkCase{backlog: backlog, addConstraints: env.preferOneNode})
	compare("waiting", benchmarkCase{backlog: backlog, unschedulableCount: 5000})
	compare("full", benchmarkCase{backlog: backlog[:1500], getTenants: getTenants})
	compare("churn", benchmarkCase{backlog: backlog[:1500], getTenants: getTenants, churn: true})
}
