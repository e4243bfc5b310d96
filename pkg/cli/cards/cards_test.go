package cards_test

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/cards"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const arcCard = "arc-0-0000-03-00-0"

// newArcCluster returns one card with a tenant in each of the namespaces "default" and "other".
func newArcCluster(t *testing.T) *fakecluster.Cluster {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
	cluster.AddTenant(fixture.NewPod("llm", "vram=4Gi"), arcCard, 4*size.Gi)
	otherPod := fixture.NewPod("batch", "vram=2Gi", fixture.MarkPreemptible)
	otherPod.Namespace = "other"
	cluster.AddTenant(otherPod, arcCard, 2*size.Gi)
	return cluster
}

func TestCards(t *testing.T) {
	const header = "NAME MODEL ALLOCATION GRANTED USED FREE NOTES"
	const summaryHeader = "MODEL NODES CARDS EMPTY TENANTS GRANTED USED FREE MAX-FREE NOTES"
	const summaryRow = "arc-b580 1 1 0 2 6Gi/11.9Gi ? 5.6Gi 5.6Gi"
	const cardRow = "└─ arc-0-0000-03-00-0 arc-b580 █████████░░░░░░░ 6Gi/11.9Gi ? 5.6Gi"
	testCases := map[string]struct {
		args              []string
		namespace         string
		areCardsForbidden bool
		expectedLines     []string
		expectedStderr    string
		expectedError     string
	}{
		"tenants of all namespaces by default": {
			expectedLines: []string{
				summaryHeader,
				summaryRow,
				"",
				header,
				"arc-0",
				cardRow,
				"├─ default/llm ██████░░░░░░░░░░ 4Gi ?",
				"└─ other/batch ███░░░░░░░░░░░░░ 2Gi ? preemptible",
			},
		},
		"explicit namespace": {
			namespace:     "default",
			expectedLines: []string{summaryHeader, summaryRow, "", header, "arc-0", cardRow, "└─ default/llm ██████░░░░░░░░░░ 4Gi ?"},
		},
		"namespace with no tenant": {
			namespace:      "empty",
			expectedStderr: "No GPUCards have a tenant in namespace empty.",
		},
		"one row for each card without headers": {
			args:          []string{"--no-headers"},
			expectedLines: []string{"arc-0-0000-03-00-0 arc-0 arc-b580 █████████░░░░░░░ 6Gi/11.9Gi ? 5.6Gi"},
		},
		"selector that matches no card": {
			args:           []string{"-l", "berth.sh/vendor=nvidia"},
			expectedStderr: "No GPUCards found.",
		},
		"own grants if cards are forbidden": {
			areCardsForbidden: true,
			expectedLines: []string{
				"POD CONTAINER CARD BUDGET USED PEAK LOAD IDLE UPDATED NOTES",
				"llm main arc-0-0000-03-00-0 4Gi ? ? ? ? ?",
			},
			expectedStderr: "you need the ClusterRole berth-viewer",
		},
		"no fallback with all namespaces": {
			args:              []string{"-A"},
			areCardsForbidden: true,
			expectedError:     "you need the ClusterRole berth-viewer: listing gpucards: gpucards.berth.sh is forbidden",
		},
		"invalid selector": {
			args:          []string{"-l", "a in"},
			expectedError: "--selector",
		},
		"invalid output format": {
			args:          []string{"-o", "xml"},
			expectedError: "allowed formats are: custom-columns,",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newArcCluster(t)
			if testCase.areCardsForbidden {
				cluster.Forbid("gpucards")
			}
			f := clitest.NewFactory(cluster.Clients())
			f.ExplicitNamespace = testCase.namespace

			result := f.Execute(t, cards.NewCommand, testCase.args...)

			result.RequireError(t, testCase.expectedError)
			if diff := cmp.Diff(testCase.expectedLines, clitest.SplitLines(result.Stdout)); diff != "" {
				t.Errorf("unexpected output (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t, fixture.CheckContains(result.Stderr, testCase.expectedStderr))
		})
	}
}

func TestCardsDrawsMIGSlices(t *testing.T) {
	cluster := fakecluster.New(t, "nodes: [{name: dgx, cards: [{model: h100-80gb, mig: true}]}]")
	const cardName = "dgx-0-0000-18-00-0"
	for podName, start := range map[string]int32{"a": 0, "b": 6} {
		instance := v1alpha1.MIGInstance{Profile: "1g.10gb", Start: start, Size: 1}
		cluster.Add(fixture.NewBoundPod(t, podName, "dgx-0", grant.Grant{Card: cardName, VRAM: 9984 * size.Mi, MIG: instance}))
	}

	result := clitest.NewFactory(cluster.Clients()).Execute(t, cards.NewCommand)

	fixture.RequireNoError(t, result.Err,
		fixture.CheckContains(result.Stdout, "[A.....Bx]", "[A       ]", "[      B ]", "stranded: 10Gi (slice 7)"))
}

func TestCardsSanitizesClusterText(t *testing.T) {
	cluster := newArcCluster(t)
	cluster.EditCard(arcCard, func(card *v1alpha1.GPUCard) {
		card.Status.Conditions = []metav1.Condition{
			{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Message: "first\nsecond\x1b[2J"},
		}
	})

	result := clitest.NewFactory(cluster.Clients()).Execute(t, cards.NewCommand)

	fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stdout, "not Ready: first second^[[2J"))
}

func TestCardsPrintsObjectList(t *testing.T) {
	cluster := newArcCluster(t)
	cluster.EditCard(arcCard, func(card *v1alpha1.GPUCard) { card.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "agent"}} })

	result := clitest.NewFactory(cluster.Clients()).Execute(t, cards.NewCommand, "-o", "json")

	var list v1alpha1.GPUCardList
	fixture.RequireNoError(t, result.Err, json.Unmarshal([]byte(result.Stdout), &list))
	card := list.Items[0]
	fixture.RequireNoError(t,
		fixture.CheckEqual(list.TypeMeta, metav1.TypeMeta{APIVersion: "v1", Kind: "List"}),
		fixture.CheckEqual(card.TypeMeta, metav1.TypeMeta{APIVersion: "berth.sh/v1alpha1", Kind: "GPUCard"}),
		fixture.CheckEqual(card.Name, arcCard),
		fixture.CheckValue("the number of managedFields", len(card.ManagedFields), 0))
}
