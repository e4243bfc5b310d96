package cli_test

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/cards"
	"github.com/berth-sh/berth/pkg/cli/doctor"
	"github.com/berth-sh/berth/pkg/cli/explain"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/top"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	burstableCard = "arc-0-0000-03-00-0"
	mixedCard     = "arc-0-0000-04-00-0"
)

// addElasticTenant adds pod with one grant, and lists it in the card's status as the controller does.
func addElasticTenant(t *testing.T, cluster *fakecluster.Cluster, pod *corev1.Pod, granted grant.Grant) {
	t.Helper()
	granted.Container = "main"
	cluster.Add(fixture.BindPod(t, pod, "arc-0", grant.Record{PodUID: pod.UID, Grants: []grant.Grant{granted}}))
	budget := v1alpha1.ContainerBudget{Name: "main", VRAM: granted.VRAM.Quantity()}
	if granted.IsBurstable() {
		budget.BurstLimit = new(granted.BurstLimit.Quantity())
	}
	cluster.EditCard(granted.Card, func(card *v1alpha1.GPUCard) {
		card.Status.Tenants = append(card.Status.Tenants, v1alpha1.Tenant{
			Namespace:  pod.Namespace,
			Name:       pod.Name,
			UID:        pod.UID,
			Containers: []v1alpha1.ContainerBudget{budget},
		})
	})
}

// newElasticCluster returns two cards. On the first, "loaded" has yet to release the minimum of "idle".
// On the second, "limited" is beside the fixed tenant "growing", whose resize is pending. "waiting" is not bound.
func newElasticCluster(t *testing.T) *fakecluster.Cluster {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [{model: arc-b580, count: 2}]}]")
	const serverLimits = "vram=11Gi vram-min=1Gi"
	loaded := fixture.NewPod("loaded", serverLimits)
	serverGrant := grant.Grant{Card: burstableCard, VRAM: size.Gi, BurstLimit: 11 * size.Gi}
	addElasticTenant(t, cluster, loaded, serverGrant)
	addElasticTenant(t, cluster, fixture.NewPod("idle", serverLimits), serverGrant)
	cluster.EditCard(burstableCard, func(card *v1alpha1.GPUCard) {
		*card = *fixture.ReportUsage(card, loaded, "main", "11Gi")
		card.Status.Budgets = []v1alpha1.AppliedBudget{
			{PodUID: loaded.UID, Container: "main", VRAM: resource.MustParse("1Gi"), Cap: new(resource.MustParse("11Gi"))},
		}
	})

	serverGrant.Card = mixedCard
	addElasticTenant(t, cluster, fixture.NewPod("limited", serverLimits), serverGrant)
	growing := fixture.NewPod("growing", "vram=11Gi", fixture.WithAnnotation(v1alpha1.AnnotationResizePrefix+"main", "11Gi"))
	growing.Status.Conditions = []corev1.PodCondition{{
		Type:    v1alpha1.PodConditionResized,
		Status:  corev1.ConditionFalse,
		Reason:  v1alpha1.ReasonResizePending,
		Message: "the card is 328Mi short",
	}}
	addElasticTenant(t, cluster, growing, grant.Grant{Card: mixedCard, VRAM: 8 * size.Gi})
	cluster.Add(fixture.NewPod("waiting", "vram=11Gi vram-min=4Gi"))
	return cluster
}

func TestCommandsShowElasticBudgets(t *testing.T) {
	testCases := map[string]struct {
		newCommand        func(factory.Factory, genericiooptions.IOStreams) *cobra.Command
		args              []string
		forbiddenResource string
		expectedPhrases   []string
	}{
		"cards": {
			newCommand: cards.NewCommand,
			expectedPhrases: []string{
				"2Gi/11.9Gi 11Gi 0 10Gi borrowed\n",
				"1Gi 11Gi up to 11Gi; at most 10.7Gi beside the other budgets; cap 11Gi; 10Gi borrowed\n",
				"1Gi 0 up to 11Gi; at most 10.7Gi beside the other budgets\n",
				"up to 11Gi; at most 3.7Gi beside the other budgets",
				"8Gi ? resize to 11Gi pending\n",
			},
		},
		"top": {
			newCommand:      top.NewCommand,
			expectedPhrases: []string{"up to 11Gi; cap 11Gi; 10Gi borrowed\n", "8Gi ? ? ? ? ? resize to 11Gi pending\n"},
		},
		"top in YAML": {
			newCommand:      top.NewCommand,
			args:            []string{"-o", "yaml"},
			expectedPhrases: []string{"burstLimit: 11Gi\ncap: 11Gi\n", "reason: ResizePending\ntarget: 11Gi\n"},
		},
		"top without access to pods": {
			newCommand:        top.NewCommand,
			forbiddenResource: "pods",
			expectedPhrases:   []string{"up to 11Gi; cap 11Gi; 10Gi borrowed\n"},
		},
		"top without access to cards": {
			newCommand:        top.NewCommand,
			forbiddenResource: "gpucards",
			expectedPhrases:   []string{"1Gi ? ? ? ? ? up to 11Gi\n", "resize to 11Gi pending\n"},
		},
		"explain a borrower": {
			newCommand:      explain.NewCommand,
			args:            []string{"loaded"},
			expectedPhrases: []string{"container main: 1Gi, up to 11Gi on " + burstableCard + ", with a current cap of 11Gi"},
		},
		"explain a borrower without access to cards": {
			newCommand:        explain.NewCommand,
			args:              []string{"loaded"},
			forbiddenResource: "gpucards",
			expectedPhrases:   []string{"container main: 1Gi, up to 11Gi on " + burstableCard + "\n"},
		},
		"explain a pending resize": {
			newCommand:      explain.NewCommand,
			args:            []string{"growing"},
			expectedPhrases: []string{"ResizePending: the card is 328Mi short"},
		},
		"explain a pending pod": {
			newCommand:      explain.NewCommand,
			args:            []string{"waiting", "--all"},
			expectedPhrases: []string{"berth.sh/vram 11Gi, berth.sh/vram-min 4Gi", "10Gi borrowed by pod default/loaded"},
		},
		"doctor": {
			newCommand:      doctor.NewCommand,
			expectedPhrases: []string{"Cards\n"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newElasticCluster(t)
			if testCase.forbiddenResource != "" {
				cluster.Forbid(testCase.forbiddenResource)
			}

			result := clitest.NewFactory(cluster.Clients()).Execute(t, testCase.newCommand, testCase.args...)

			output := strings.Join(clitest.SplitLines(result.Stdout), "\n") + "\n"
			fixture.RequireNoError(t, fixture.CheckContains(output, testCase.expectedPhrases...))
			for _, falseAlarm := range []string{"over budget", "over its", "overcommitted", "and its budget is"} {
				fixture.RequireNoError(t, fixture.CheckNotContains(output, falseAlarm))
			}
		})
	}
}
