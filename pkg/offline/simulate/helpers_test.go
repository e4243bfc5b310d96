package simulate_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

// newObjects returns a cluster without pods. nodeEntries are the entries under "nodes" in a fleet file.
func newObjects(t fixture.TestingT, nodeEntries ...string) simulate.Objects {
	t.Helper()
	return simulate.NewObjectsFromFleet(fixture.ParseFleet(t, "nodes: ["+strings.Join(nodeEntries, ", ")+"]"))
}

// formatCards returns the fleet file entry for count shared cards that have exactly capacityGi for budgets.
func formatCards(count, capacityGi int) string {
	const defaultReservedMi = 256
	return fmt.Sprintf("{model: lab, vram: %dMi, count: %d}", capacityGi*1024+defaultReservedMi, count)
}

func parseRequest(t fixture.TestingT, pod *corev1.Pod) *request.Request {
	t.Helper()
	podRequest, err := request.ParseOrEmpty(pod)
	fixture.RequireNoError(t, err)
	return podRequest
}

// addTenant binds pod, which has one request for shared VRAM, to the card at cardIndex of objects.
func addTenant(t *testing.T, objects *simulate.Objects, cardIndex int, pod *corev1.Pod) {
	t.Helper()
	card := &objects.Cards[cardIndex]
	podRequest := parseRequest(t, pod)
	record := grant.Record{
		PodUID: pod.UID,
		Flags:  podRequest.Flags,
		Grants: []grant.Grant{{Container: "main", Card: card.Name, VRAM: podRequest.ListCardRequests()[0].VRAM}},
	}
	objects.Pods = append(objects.Pods, *fixture.BindPod(t, pod, card.Spec.NodeName, record))
}
