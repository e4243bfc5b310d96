package cards_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/cards"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

// newLargeFleet returns 32 Arc nodes and one H100 node. One Arc card has a tenant, and the card of arc-9 is cordoned.
func newLargeFleet(t *testing.T) *clitest.Factory {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: arc, count: 32, cards: [arc-b580]}, {name: dgx, cards: [h100-80gb]}]")
	cluster.AddTenant(fixture.NewPod("llm", "vram=4Gi"), arcCard, 4*size.Gi)
	cluster.EditCard("arc-9-0000-03-00-0", func(card *v1alpha1.GPUCard) { card.Spec.Unschedulable = true })
	return clitest.NewFactory(cluster.Clients())
}

func TestCardsCollapsesLargeFleet(t *testing.T) {
	result := newLargeFleet(t).Execute(t, cards.NewCommand)

	result.RequireError(t, "")
	lines := clitest.SplitLines(result.Stdout)
	expectedStart := []string{
		"MODEL NODES CARDS EMPTY TENANTS GRANTED USED FREE MAX-FREE NOTES",
		"arc-b580 32 32 30 1 4Gi/381.8Gi ? 358Gi 11.6Gi 1 card unavailable",
		"h100-80gb 1 1 1 0 0/79.6Gi ? 79.3Gi 79.3Gi",
		"TOTAL 33 33 31 1 4Gi/461.4Gi ? 437.4Gi 79.3Gi 1 card unavailable",
		"",
		"NODE MODEL CARDS ALLOCATION GRANTED USED FREE NOTES",
		"arc-9 arc-b580 1 ░░░░░░░░░░░░░░░░ 0/11.9Gi ? 0 1 card unavailable",
		"arc-0 arc-b580 1 ██████░░░░░░░░░░ 4Gi/11.9Gi ? 7.6Gi",
	}
	if diff := cmp.Diff(expectedStart, lines[:len(expectedStart)]); diff != "" {
		t.Errorf("unexpected output (-expected +actual):\n%s", diff)
	}
	fixture.RequireNoError(t,
		fixture.CheckValue("the number of lines", len(lines), 29),
		fixture.CheckContains(result.Stdout, "13 more nodes not shown."))
}

func TestCardsExpandsLargeFleet(t *testing.T) {
	for _, argument := range []string{"--all", "-o=wide", "arc-0"} {
		t.Run(argument, func(t *testing.T) {
			result := newLargeFleet(t).Execute(t, cards.NewCommand, argument)

			fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stdout, "└─ default/llm"))
		})
	}
}

func TestCardsOfOneNamespace(t *testing.T) {
	f := newLargeFleet(t)
	f.ExplicitNamespace = "default"

	result := f.Execute(t, cards.NewCommand, "-o", "name")

	fixture.RequireNoError(t, result.Err, fixture.CheckEqual(result.Stdout, "gpucard.berth.sh/"+arcCard+"\n"))
}

func TestCardsSortsByFreeVRAM(t *testing.T) {
	result := newLargeFleet(t).Execute(t, cards.NewCommand, "--sort-by=free", "-o", "jsonpath={.items[*].spec.nodeName}")

	result.RequireError(t, "")
	nodeNames := strings.Fields(result.Stdout)
	fixture.RequireNoError(t,
		fixture.CheckEqual(nodeNames[0], "dgx-0"),
		fixture.CheckEqual(strings.Join(nodeNames[31:], " "), "arc-0 arc-9"))
}

func TestCardsDrawsASCII(t *testing.T) {
	f := clitest.NewFactory(newArcCluster(t).Clients())
	f.FakeTerminal.IsASCII = true

	result := f.Execute(t, cards.NewCommand)

	fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stdout, "`- "+arcCard, "|- default/llm", "#########-------"))
}
