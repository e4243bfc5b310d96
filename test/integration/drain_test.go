package integration

import (
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestDrainEvictsTenantsOfOneCard(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: arc, cards: [{model: arc-b580, count: 2}]}]").StartAudit()
	cards := c.ListCards()
	drainedCard := cards[0].Name
	otherCard := cards[1].Name

	// Put a Deployment's pod and a pod without a controller on the card to drain, and a third pod on the other card.
	c.WaitForOutput("berth cordon "+otherCard, "cordoned")
	c.CreateDeployment(NewPod("service", "vram=4Gi"))
	c.WaitForReadyReplica("service", drainedCard)
	c.RequireEqual("card", c.CreateAndWaitForRunning(NewPod("bare", "vram=4Gi"))[0].Card, drainedCard)
	c.CreateAndWaitForUnschedulable(NewPod("large", "vram=7Gi"))
	c.WaitForOutput("berth explain large", "kubectl berth uncordon "+otherCard)
	c.WaitForOutput("berth uncordon gpucard/"+otherCard, "uncordoned")
	c.WaitForRunning("large")

	// A pod without a controller requires --force.
	_, err := c.TryKubectl("berth", "drain", drainedCard)
	c.RequireErrorContains(err, "no controller would replace default/bare", "--force")
	c.WaitForOutput("berth drain --force --dry-run "+drainedCard, "evicting pod default/bare (dry run)")

	// --force does not override a PDB.
	c.RunKubectl("create", "poddisruptionbudget", "service", "--selector=app=service", "--min-available=1")
	_, err = c.TryKubectl("berth", "drain", "--force", "--timeout=1s", drainedCard)
	c.RequireErrorContains(err, "disruption budget")
	c.WaitForReadyReplica("service", drainedCard)

	c.RunKubectl("delete", "pdb/service")
	c.RequireContains(c.RunKubectl("berth", "drain", "--force", drainedCard), "drained")
	c.WaitForReadyReplica("service", otherCard)
	c.RequireEqual("deletionTimestamp of the other card's tenant", c.GetPod("large").DeletionTimestamp, nil)
}
