package integration

import (
	"github.com/berth-sh/berth/pkg/sandbox/process"
	"github.com/berth-sh/berth/test/harness"
)

// writeSchedulerConfig writes a configuration with a short leader Lease, and returns the --config flag for it.
// pluginArgs are fields of BerthArgs in YAML flow style, for example "bindTimeout: 1s".
func writeSchedulerConfig(c *harness.Cluster, pluginArgs string) string {
	return "--config=" + c.WriteTempFile(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaseDuration: 8s, renewDeadline: 6s, retryPeriod: 500ms}
profiles:
- pluginConfig:
  - name: Berth
    args: {apiVersion: config.berth.sh/v1alpha1, kind: BerthArgs, `+pluginArgs+`}
`)
}

// startSchedulerWithMetrics starts berth-scheduler, and returns the address at which it serves metrics to anyone.
func startSchedulerWithMetrics(c *harness.Cluster) string {
	port := findFreePort(c)
	c.StartScheduler(nil, "--bind-address=127.0.0.1", "--secure-port="+port, "--authorization-always-allow-paths=/metrics")
	return "127.0.0.1:" + port
}

// restartableScheduler is a berth-scheduler that subtests can restart. Every process belongs to the top-level test,
// so that it outlives the subtest that started it.
type restartableScheduler struct {
	cluster *harness.Cluster
	process *process.Process
}

func startRestartableScheduler(cluster *harness.Cluster) *restartableScheduler {
	return &restartableScheduler{
		cluster: cluster,
		process: cluster.StartScheduler(nil),
	}
}

func (s *restartableScheduler) stop() {
	s.process.Stop()
}

// restart stops the scheduler if it is running, and starts it with args.
func (s *restartableScheduler) restart(args ...string) {
	s.stop()
	s.process = s.cluster.StartScheduler(nil, args...)
}

// passTo adapts a scenario that restarts the scheduler for runScenarios.
func (s *restartableScheduler) passTo(run func(*harness.Cluster, *restartableScheduler)) scenario {
	return func(c *harness.Cluster) {
		run(c, s)
	}
}
