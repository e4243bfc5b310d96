package simulate_test

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

func TestPlanBurstableWorkload(t *testing.T) {
	servers := simulate.Workload{Name: "deployment/llm", Pod: fixture.NewPod("llm", "vram=11Gi vram-min=1Gi"), Replicas: 3}
	smallServers := simulate.Workload{Name: "deployment/llm", Pod: fixture.NewPod("llm", "vram=9Gi vram-min=1Gi"), Replicas: 3}
	transcoder := simulate.Workload{Name: "pod/transcoder", Pod: fixture.NewPod("transcoder", "vram=2Gi"), Replicas: 1}
	testCases := map[string]struct {
		workloads     []simulate.Workload
		expectedNotes string
	}{
		"limits are within reach": {workloads: []simulate.Workload{smallServers}},
		"other minimums are not lent": {
			workloads: []simulate.Workload{servers},
			expectedNotes: `Container "main" can use at most 9.7Gi of its limit of 11Gi on card n-0-0000-03-00-0, ` +
				"because the rest is guaranteed to other containers.",
		},
		"beside a fixed tenant": {
			workloads: []simulate.Workload{servers, transcoder},
			expectedNotes: `Container "main" can use at most 7.7Gi of its limit of 11Gi on card n-0-0000-03-00-0, ` +
				"because the rest is guaranteed to other containers.",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result := simulate.NewSimulation(newObjects(t, "{name: n, cards: [arc-b580]}"), testCase.workloads).Plan.Workloads[0]

			fixture.RequireNoError(t,
				fixture.CheckValue("placed replicas", len(result.Placements), 3),
				fixture.CheckContains(result.Placements[0].String(), "n-0-0000-03-00-0 (1Gi, up to "),
				fixture.CheckValue("notes", strings.Join(result.Notes, " "), testCase.expectedNotes),
			)
		})
	}
}

func TestPlanCountsBorrowedVRAMApartFromStranded(t *testing.T) {
	objects := newObjects(t, "{name: n, cards: [arc-b580]}")
	borrower := fixture.NewBoundPod(t, "llm", "n-0", grant.Grant{Card: objects.Cards[0].Name, VRAM: size.Gi, BurstLimit: 11 * size.Gi})
	objects.Pods = append(objects.Pods, *borrower)
	objects.Cards[0] = *fixture.ReportUsage(&objects.Cards[0], borrower, "main", "10Gi")

	capacity := simulate.NewSimulation(objects, nil).Plan.Capacity

	fixture.RequireNoError(t,
		fixture.CheckValue("borrowed VRAM", capacity.Borrowed, 9*size.Gi),
		fixture.CheckValue("free VRAM", capacity.Free, 1720*size.Mi),
		fixture.CheckValue("stranded entries", len(capacity.Stranded), 0),
	)
}

func TestPlanKeepsResizedPod(t *testing.T) {
	objects := newObjects(t, "{name: n, cards: [arc-b580]}")
	resized := fixture.NewPod("llm", "vram=8Gi", fixture.WithAnnotation(v1alpha1.AnnotationResizePrefix+"main", "4Gi"))
	addTenant(t, &objects, 0, resized)
	planned := simulate.Workload{Name: "pod/llm", Pod: fixture.NewPod("llm", "vram=8Gi"), Replicas: 1}

	result := simulate.NewSimulation(objects, []simulate.Workload{planned}).Plan.Workloads[0]

	fixture.RequireNoError(t, fixture.CheckEqual(strings.Join(result.Notes, " "), "The workload keeps its 1 existing pod."))
}
