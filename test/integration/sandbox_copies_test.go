package integration

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// The sandbox copies the cards of the first of 50 equal nodes to the others.
func TestSandboxCopiesCardsOfLargeFleet(t *testing.T) {
	t.Parallel()
	const cardName = "arc-49-0000-03-00-0"
	c := harness.StartCluster(t, "nodes: [{name: arc, count: 50, cards: [arc-b580]}]", harness.WithoutDefaultScheduler)
	versionsByName := map[string]string{}
	for _, card := range c.ListCards() {
		c.RequireEqual("Ready of "+card.Name, meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionReady), true)
		versionsByName[card.Name] = card.ResourceVersion
	}
	c.RequireEqual("card count", len(versionsByName), 50)

	grants := c.CreateAndWaitForRunning(NewPod("tenant", "vram=4Gi", WithHostname("arc-49")))
	c.RequireEqual("granted card", grants[0].Card, cardName)
	c.WaitForOutput("get gpucard/"+cardName+" -o jsonpath={.status.tenants[*].name}", "tenant")

	// The agent of a copied card receives policies.
	c.ApplyManifests("apiVersion: berth.sh/v1alpha1\nkind: GPUPolicy\nmetadata: {name: observe}\n" +
		"spec: {selector: {matchLabels: {berth.sh/node: arc-49}}, enforcement: Observe}")
	c.WaitForCardCondition(cardName, v1alpha1.ConditionEnforced, "Observ")

	for _, card := range c.ListCards() {
		if card.Name != cardName {
			c.RequireEqual("resourceVersion of "+card.Name, card.ResourceVersion, versionsByName[card.Name])
		}
	}

	// The garbage collector follows the owner reference.
	c.RunKubectl("delete", "node/arc-48")
	c.WaitUntil(func() error { return CheckValue("card count", len(c.ListCards()), 49) })
}
