package benchmark

import (
	"fmt"

	"github.com/berth-sh/berth/pkg/sandbox/process"
)

// limitsFormatter returns the container limits, in the syntax of fixture.NewPod, with which a pod makes a request.
type limitsFormatter func(gpuRequest) string

func formatBerthLimits(requested gpuRequest) string {
	if requested.isMIGProfile() {
		return "mig-" + string(requested) + "=1"
	}
	return "vram=" + string(requested)
}

func formatExtendedResourceLimits(requested gpuRequest) string {
	return extendedVRAMResource + "=" + string(requested)
}

// schedulerUnderTest is a scheduler, and the way in which its pods request a part of a card.
type schedulerUnderTest struct {
	// name is the last element of the benchmark's name.
	name         string
	start        func(*testEnv) *process.Process
	formatLimits limitsFormatter
	// usesDRA gives each pod a ResourceClaim.
	usesDRA bool
	// reportsWrites adds the metric writes/pod to the runs on an empty cluster without the controller.
	reportsWrites bool
}

// newBerthScheduler returns the berth-scheduler in bin/.
func newBerthScheduler() schedulerUnderTest {
	return schedulerUnderTest{
		name:          "berth",
		start:         startBerthScheduler,
		formatLimits:  formatBerthLimits,
		reportsWrites: true,
	}
}

// newUndisturbedScheduler returns berth-scheduler under another name. It runs without the controller or the churn, as
// the reference for a run of berth-scheduler with one of them.
func newUndisturbedScheduler() schedulerUnderTest {
	return schedulerUnderTest{
		name:         "undisturbed",
		start:        startBerthScheduler,
		formatLimits: formatBerthLimits,
	}
}

// newExtendedResourceScheduler returns kube-scheduler with one VRAM counter for each node. It does not know cards.
func newExtendedResourceScheduler() schedulerUnderTest {
	return schedulerUnderTest{
		name: "extended-resource",
		start: func(env *testEnv) *process.Process {
			return startKubeScheduler(env, "")
		},
		formatLimits: formatExtendedResourceLimits,
	}
}

// newNoPluginScheduler returns kube-scheduler without filter or score plugins, whose rate is an upper bound.
func newNoPluginScheduler() schedulerUnderTest {
	const plugins = `multiPoint: {disabled: [{name: "*"}], enabled: [{name: PrioritySort}, {name: DefaultBinder}]}`
	return schedulerUnderTest{
		name: "no-plugins",
		start: func(env *testEnv) *process.Process {
			return startKubeScheduler(env, plugins)
		},
		formatLimits: formatExtendedResourceLimits,
	}
}

// newDRAScheduler returns kube-scheduler with the cards as DRA devices. ResourceSlices exist only during its runs,
// because every scheduler would cache them.
func newDRAScheduler() schedulerUnderTest {
	return schedulerUnderTest{
		name: "dra",
		start: func(env *testEnv) *process.Process {
			env.storeResourceSlices()
			return startKubeScheduler(env, "")
		},
		formatLimits: func(gpuRequest) string { return "" },
		usesDRA:      true,
	}
}

// startKubeScheduler starts kube-scheduler with Berth's scheduler name and client rate limits. plugins is the
// profile's plugin configuration in YAML flow style.
func startKubeScheduler(env *testEnv, plugins string) *process.Process {
	configPath := env.WriteTempFile(fmt.Sprintf(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: 5000, burst: 5000}
leaderElection: {leaderElect: false}
profiles: [{schedulerName: berth, plugins: {%s}}]`, env.Kubeconfig, plugins))
	scheduler, err := env.StartProcess(env.Context(), "kube-scheduler", env.AdminConfig, "--secure-port=0",
		"--config="+configPath)
	env.RequireNoError(err)
	return scheduler
}
