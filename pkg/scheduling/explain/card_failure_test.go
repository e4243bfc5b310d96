package explain_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestShortfallAboveTheRequestNamesTheOvercommit(t *testing.T) {
	const capacity = 11960 * size.Mi
	objects := newNodeObjects(t, "arc-b580")
	tenant := fixture.NewBoundPod(t, "tenant", nodeName, grant.Grant{Card: objects.Cards[0].Name, VRAM: capacity + 2*size.Gi})
	objects.Pods = append(objects.Pods, *tenant)

	report := explainPod(t, objects, fixture.NewPod("pending", "vram=4Gi"))

	const expected = `is 6Gi short: container "main" needs 4Gi, and 0 is free ` +
		`(budgets, usage and reservations exceed the card's capacity by 2Gi)`
	if actual := report.Cards[0].Problem; actual != expected {
		t.Errorf("Problem = %q, expected %q", actual, expected)
	}
}
