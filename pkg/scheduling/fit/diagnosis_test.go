package fit_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/test/fixture"
)

func TestDiagnoseNode(t *testing.T) {
	const partition = "vram=1Gi memory=2Gi sm=4"
	deadlineBoundTenant := fixture.NewPod("tenant", partition+" watts=9", fixture.MarkDeadlineBound)
	testCases := map[string]struct {
		card     string
		tenant   *corev1.Pod
		pod      *corev1.Pod
		expected fit.Failure
	}{
		"insufficient VRAM": {
			card:     formatCards(10),
			tenant:   fixture.NewPod("tenant", "vram=7Gi"),
			pod:      newPod("vram=4Gi"),
			expected: fit.Failure{Reason: fit.InsufficientVRAM, Requested: 4 * size.Gi, Available: 3 * size.Gi},
		},
		"the shortfall includes containers after the one that failed": {
			card:     formatCards(10),
			tenant:   fixture.NewPod("tenant", "vram=7Gi"),
			pod:      newPod("vram=4Gi", fixture.WithContainer("b", "vram=2Gi")),
			expected: fit.Failure{Reason: fit.InsufficientVRAM, Requested: 6 * size.Gi, Available: 3 * size.Gi},
		},
		"a permanent reason takes precedence over a tenant": {
			card:     formatCards(10),
			tenant:   fixture.NewPod("tenant", "gpu=1"),
			pod:      newPod("vram=11Gi"),
			expected: fit.Failure{Reason: fit.CardTooSmall, Requested: 11 * size.Gi, Available: 10 * size.Gi},
		},
		"whole card with a tenant": {
			card:     formatCards(10),
			tenant:   fixture.NewPod("tenant", "vram=1Gi"),
			pod:      newPod("gpu=1"),
			expected: fit.Failure{Reason: fit.CardNotEmpty, Requested: size.Gi},
		},
		"MIG instance on a shared card": {
			card:     formatCards(10),
			pod:      newPod("mig-1g.10gb=1"),
			expected: fit.Failure{Reason: fit.NotInMIGMode},
		},
		"MIG profile of another model": {
			card:     migH100,
			pod:      newPod("mig-1g.6gb=1"),
			expected: fit.Failure{Reason: fit.ProfileNotFound},
		},
		"memory request below the budget in unified memory": {
			card:     "orin-nano",
			pod:      newPod("vram=2Gi memory=1Gi"),
			expected: fit.Failure{Reason: fit.MemoryRequestTooSmall, Requested: 2 * size.Gi, Available: size.Gi},
		},
		"SM partition beside a larger one": {
			card:     "orin-nano",
			tenant:   fixture.NewPod("tenant", "vram=1Gi memory=1Gi sm=6"),
			pod:      newPod(partition),
			expected: fit.Failure{Reason: fit.InsufficientFreeSMs},
		},
		"pod without a partition beside a deadline-bound tenant": {
			card:     "orin-nano",
			tenant:   deadlineBoundTenant,
			pod:      newPod("vram=1Gi memory=1Gi watts=1"),
			expected: fit.Failure{Reason: fit.ComputeIsolationConflict},
		},
		"memory-bound pod beside a deadline-bound tenant": {
			card:     "orin-nano",
			tenant:   deadlineBoundTenant,
			pod:      newPod(partition+" watts=1", fixture.MarkMemoryBound),
			expected: fit.Failure{Reason: fit.MemoryIsolationConflict},
		},
		"5 W idle, 9 W and 7 W exceed a power budget of 18 W": {
			card:     "orin-nano",
			tenant:   deadlineBoundTenant,
			pod:      newPod(partition + " watts=7"),
			expected: fit.Failure{Reason: fit.PowerBudgetExceeded, ExcessWatts: 3},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newSingleNodeCluster(t, testCase.card)
			if testCase.tenant != nil {
				_, fits := assumePod(t, cluster, testCase.tenant)
				fixture.RequireNoError(t, fixture.CheckValue("tenant fits", fits, true))
			}
			diagnoses := fit.DiagnoseNode(cluster.Node(nodeName), parseRequest(t, testCase.pod), nil)
			fixture.RequireNoError(t, fixture.CheckValue("diagnosis count", len(diagnoses), 1))
			if diff := cmp.Diff(testCase.expected, diagnoses[0].Failure); diff != "" {
				t.Errorf("unexpected failure (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("reason of the distance", diagnoses[0].ComputeDistance().Reason(), testCase.expected.Reason))
		})
	}
}

func TestDistanceOrdersFailures(t *testing.T) {
	testCases := map[string]struct {
		nearer  fit.Failure
		farther fit.Failure
	}{
		"a fit and a failure": {
			nearer:  fit.Failure{Reason: fit.Fits},
			farther: fit.Failure{Reason: fit.InsufficientVRAM, Requested: 1},
		},
		"shortfall in bytes": {
			nearer:  fit.Failure{Reason: fit.InsufficientVRAM, Requested: 4 * size.Gi, Available: 3 * size.Gi},
			farther: fit.Failure{Reason: fit.InsufficientVRAM, Requested: 4 * size.Gi, Available: 2 * size.Gi},
		},
		"shortfall in watts": {
			nearer:  fit.Failure{Reason: fit.PowerBudgetExceeded, ExcessWatts: 1},
			farther: fit.Failure{Reason: fit.PowerBudgetExceeded, ExcessWatts: 2},
		},
		"the reason outweighs the largest shortfall": {
			nearer:  fit.Failure{Reason: fit.InsufficientVRAM, Requested: size.Max},
			farther: fit.Failure{Reason: fit.TenantLimit},
		},
		"a cordoned card and an unsuitable one": {
			nearer:  fit.Failure{Reason: fit.CardCordoned},
			farther: fit.Failure{Reason: fit.NotInMIGMode},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			nearer := fit.CardDiagnosis{Failure: testCase.nearer}
			farther := fit.CardDiagnosis{Failure: testCase.farther}
			if nearer.ComputeDistance() >= farther.ComputeDistance() {
				t.Errorf("the distance of %+v is not below that of %+v", testCase.nearer, testCase.farther)
			}
		})
	}
}
