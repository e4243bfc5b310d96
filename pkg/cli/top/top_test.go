package top_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/top"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	measuredCard   = "arc-0-0000-03-00-0"
	unmeasuredCard = "arc-1-0000-03-00-0"
)

func newTenant(namespace, name, budget string) v1alpha1.Tenant {
	return v1alpha1.Tenant{
		Namespace:  namespace,
		Name:       name,
		UID:        types.UID(name),
		Budget:     resource.MustParse(budget),
		Containers: []v1alpha1.ContainerBudget{{Name: "main", VRAM: resource.MustParse(budget)}},
	}
}

// newFactory returns a cluster with one card that was measured 90 seconds ago, and one that was never measured.
func newFactory(t *testing.T) (*clitest.Factory, *fakecluster.Cluster) {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: arc, count: 2, cards: [arc-b580]}]")
	f := clitest.NewFactory(cluster.Clients())
	cluster.EditCard(measuredCard, func(card *v1alpha1.GPUCard) {
		card.Status.Tenants = []v1alpha1.Tenant{newTenant("default", "llm", "4Gi"), newTenant("other", "idle", "1Gi")}
		card.Status.Usage = &v1alpha1.Usage{
			ObservedAt: metav1.NewTime(f.FakeClock.Now().Add(-90 * time.Second)),
			Containers: []v1alpha1.ContainerUsage{
				{
					Namespace: "default",
					Pod:       "llm",
					PodUID:    "llm",
					Container: "main",
					VRAM:      resource.MustParse("5Gi"),
					Peak:      resource.MustParse("6Gi"),
					Spill:     resource.MustParse("1Gi"),
					Load:      &v1alpha1.EngineLoad{Render: 5, Compute: 80},
				},
				{Namespace: "default", Pod: "exited", PodUID: "exited", Container: "main", Ungranted: true},
			},
			Idle:      []v1alpha1.IdleContainer{{PodUID: "idle", Container: "main", Since: metav1.NewTime(f.FakeClock.Now().Add(-3 * time.Hour))}},
			Processes: []v1alpha1.ProcessUsage{{PID: 42, Command: "X\x1b[2J", VRAM: resource.MustParse("100Mi")}},
		}
	})
	cluster.EditCard(unmeasuredCard, func(card *v1alpha1.GPUCard) {
		card.Status.Tenants = []v1alpha1.Tenant{newTenant("default", "new", "2Gi")}
	})
	return f, cluster
}

func TestTop(t *testing.T) {
	const header = "POD CONTAINER CARD BUDGET USED PEAK LOAD IDLE UPDATED NOTES"
	const llmRow = "llm main arc-0-0000-03-00-0 4Gi 5Gi 6Gi compute=80%,render=5% <none> 90s over budget by 1Gi; spilling 1Gi"
	testCases := map[string]struct {
		args           []string
		expectedLines  []string
		expectedStderr string
		expectedError  string
	}{
		"current namespace": {
			expectedLines: []string{header, llmRow, "new main arc-1-0000-03-00-0 2Gi ? ? ? ? ?", "", "Total: 6Gi granted, 5Gi used, 2Gi not measured."},
		},
		"all namespaces include processes outside pods": {
			args: []string{"-A", measuredCard},
			expectedLines: []string{
				"NAMESPACE " + header,
				"default " + llmRow,
				"other idle main arc-0-0000-03-00-0 1Gi 0 0 idle 3h 90s",
				"<none> <none> X^[[2J (pid 42) arc-0-0000-03-00-0 <none> 100Mi 100Mi ? ? 90s no grant",
				"",
				"Total: 5Gi granted, 5.1Gi used, 1Gi idle.",
			},
		},
		"wide output for one node": {
			args: []string{"-o", "wide", "arc-1"},
			expectedLines: []string{
				"POD CONTAINER NODE CARD BUDGET USED PEAK LOAD IDLE UPDATED NOTES",
				"new main arc-1 arc-1-0000-03-00-0 2Gi ? ? ? ? ?",
			},
		},
		"YAML omits unmeasured values": {
			args: []string{"-o", "yaml", "arc-1"},
			expectedLines: []string{
				"apiVersion: report.berth.sh/v1alpha1",
				"items:",
				"- budget: 2Gi",
				"budgetBytes: 2147483648",
				"card: arc-1-0000-03-00-0",
				"container: main",
				"namespace: default",
				"node: arc-1",
				"pod: new",
				"podUID: new",
				"kind: ContainerUsageList",
				"total:",
				"budgetBytes: 2147483648",
				"idleBytes: 0",
				"unmeasuredBytes: 2147483648",
			},
		},
		"sorted by budget, without headers": {
			args:          []string{"--sort-by=budget", "--no-headers"},
			expectedLines: []string{llmRow, "new main arc-1-0000-03-00-0 2Gi ? ? ? ? ?"},
		},
		"names sorted by a JSONPath": {
			args:          []string{"-A", "--sort-by=.budget", "-o", "name"},
			expectedLines: []string{"pod/idle", "pod/new", "pod/llm"},
		},
		"longest idle time first": {
			args:          []string{"-A", "--sort-by=idle", "-o", "name"},
			expectedLines: []string{"pod/idle", "pod/llm", "pod/new"},
		},
		"selector of pod labels": {
			args:           []string{"-l", "app=llm"},
			expectedStderr: "Warning: --selector selects GPUCards, not pods\nNo containers on cards in namespace default.\n",
		},
		"unknown name": {
			args:          []string{"absent"},
			expectedError: `"absent" is neither a GPUCard nor a node that has one`,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			f, _ := newFactory(t)

			result := f.Execute(t, top.NewCommand, testCase.args...)

			result.RequireError(t, testCase.expectedError)
			if diff := cmp.Diff(testCase.expectedLines, clitest.SplitLines(result.Stdout)); diff != "" {
				t.Errorf("unexpected output (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t, fixture.CheckEqual(result.Stderr, testCase.expectedStderr))
		})
	}
}

func TestTopShowsOwnUsageIfCardsAreForbidden(t *testing.T) {
	f, cluster := newFactory(t)
	cluster.AddTenant(fixture.NewPod("llm", "vram=4Gi"), measuredCard, 4*size.Gi)
	cluster.AddTenant(fixture.NewPod("new", "vram=2Gi"), unmeasuredCard, 2*size.Gi)
	tenant := accounting.ExtractTenantUsage(cluster.GetCard(measuredCard), "llm")
	tenant.Containers[0].Watts = new(int32(7))
	tenant.Containers[0].PeakWatts = 9
	cluster.Add(&v1alpha1.NamespaceUsage{Namespace: "default", Name: "current-0", Tenants: []v1alpha1.TenantUsage{tenant}})
	cluster.Forbid("gpucards")

	result := f.Execute(t, top.NewCommand, "arc-0")

	fixture.RequireNoError(t, result.Err, fixture.CheckEqual(result.Stderr, ""))
	expectedLines := []string{
		"POD CONTAINER CARD BUDGET USED PEAK LOAD IDLE WATTS UPDATED NOTES",
		"llm main arc-0-0000-03-00-0 4Gi 5Gi 6Gi compute=80%,render=5% <none> 7 90s over budget by 1Gi; spilling 1Gi",
	}
	if diff := cmp.Diff(expectedLines, clitest.SplitLines(result.Stdout)); diff != "" {
		t.Errorf("unexpected output (-expected +actual):\n%s", diff)
	}
}

func TestTopOmitsTheMeasurementsOfAnUnavailableAgent(t *testing.T) {
	f, cluster := newFactory(t)
	cluster.EditCard(measuredCard, func(card *v1alpha1.GPUCard) {
		card.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonAgentSilent}}
	})

	result := f.Execute(t, top.NewCommand, "-A", "--no-headers", measuredCard)

	result.RequireError(t, "")
	expectedLines := []string{"default llm main arc-0-0000-03-00-0 4Gi ? ? ? ? ?", "other idle main arc-0-0000-03-00-0 1Gi ? ? ? ? ?"}
	if diff := cmp.Diff(expectedLines, clitest.SplitLines(result.Stdout)); diff != "" {
		t.Errorf("unexpected output (-expected +actual):\n%s", diff)
	}
}

func TestTotalCountsTheBudgetOfAnInitContainerOnce(t *testing.T) {
	f, cluster := newFactory(t)
	cluster.EditCard(measuredCard, func(card *v1alpha1.GPUCard) {
		tenant := &card.Status.Tenants[0]
		tenant.Containers = append(tenant.Containers, v1alpha1.ContainerBudget{Name: "download", Init: true, VRAM: resource.MustParse("3Gi")})
		card.Status.Usage.Idle = []v1alpha1.IdleContainer{{PodUID: "llm", Container: "download", Since: metav1.NewTime(f.FakeClock.Now())}}
	})

	result := f.Execute(t, top.NewCommand, measuredCard)

	fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stdout, "Total: 4Gi granted, 5Gi used."))
}

func TestExitedInitContainerIsNotIdle(t *testing.T) {
	f, cluster := newFactory(t)
	cluster.EditCard(measuredCard, func(card *v1alpha1.GPUCard) {
		tenant := &card.Status.Tenants[0]
		tenant.Budget = resource.MustParse("6Gi")
		tenant.Containers = append(tenant.Containers, v1alpha1.ContainerBudget{Name: "download", Init: true, VRAM: tenant.Budget})
		card.Status.Usage.Idle = []v1alpha1.IdleContainer{{PodUID: "llm", Container: "download", Since: metav1.NewTime(f.FakeClock.Now())}}
	})

	result := f.Execute(t, top.NewCommand, measuredCard)

	fixture.RequireNoError(t, result.Err,
		fixture.CheckEqual(clitest.SplitLines(result.Stdout)[1], "llm download arc-0-0000-03-00-0 6Gi 0 0 idle <none> 90s init container"),
		fixture.CheckContains(result.Stdout, "Total: 6Gi granted, 5Gi used."))
}

func TestTotalOmitsUnknownWatts(t *testing.T) {
	f, cluster := newFactory(t)
	const template = "-o=jsonpath=[{.total.watts}]"
	withoutWatts := f.Execute(t, top.NewCommand, template)
	cluster.EditCard(measuredCard, func(card *v1alpha1.GPUCard) { card.Status.Usage.Containers[0].Watts = new(int32(0)) })

	withWatts := f.Execute(t, top.NewCommand, template)

	fixture.RequireNoError(t, withoutWatts.Err, withWatts.Err,
		fixture.CheckEqual(withoutWatts.Stdout, "[]"), fixture.CheckEqual(withWatts.Stdout, "[0]"))
}
