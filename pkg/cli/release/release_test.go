package release_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/release"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const cardName = "arc-0-0000-03-00-0"

func quarantineCard(card *v1alpha1.GPUCard) {
	card.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionQuarantined, Status: metav1.ConditionTrue}}
}

func TestRelease(t *testing.T) {
	now := time.Date(2027, time.March, 1, 8, 0, 0, 0, time.UTC)
	testCases := map[string]struct {
		editCard           func(*v1alpha1.GPUCard)
		expectedOutcome    string
		expectedReleasedAt *metav1.Time
	}{
		"healthy card": {
			editCard:        func(*v1alpha1.GPUCard) {},
			expectedOutcome: "is not quarantined, and has no throttling history",
		},
		"quarantined card": {
			editCard:           quarantineCard,
			expectedOutcome:    "released",
			expectedReleasedAt: new(metav1.NewTime(now)),
		},
		"card with an excluded workload": {
			editCard: func(card *v1alpha1.GPUCard) {
				card.Status.Shed = []v1alpha1.ExcludedWorkload{{Workload: "default/deployment/batch"}}
			},
			expectedOutcome:    "released",
			expectedReleasedAt: new(metav1.NewTime(now)),
		},
		"card that was throttled": {
			editCard:           func(card *v1alpha1.GPUCard) { card.Status.Power.SagWatts = 20 },
			expectedOutcome:    "released",
			expectedReleasedAt: new(metav1.NewTime(now)),
		},
		"second release within one second": {
			editCard: func(card *v1alpha1.GPUCard) {
				quarantineCard(card)
				card.Spec.ReleasedAt = new(metav1.NewTime(now))
			},
			expectedOutcome:    "released",
			expectedReleasedAt: new(metav1.NewTime(now.Add(time.Second))),
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
			cluster.EditCard(cardName, testCase.editCard)
			f := clitest.NewFactory(cluster.Clients())
			f.FakeClock.SetTime(now.Add(300 * time.Millisecond))

			result := f.Execute(t, release.NewCommand, cardName)

			fixture.RequireNoError(t, result.Err,
				fixture.CheckEqual(result.Stdout, "gpucard.berth.sh/"+cardName+" "+testCase.expectedOutcome+"\n"))
			if diff := cmp.Diff(testCase.expectedReleasedAt, cluster.GetCard(cardName).Spec.ReleasedAt); diff != "" {
				t.Errorf("unexpected spec.releasedAt (-expected +actual):\n%s", diff)
			}
		})
	}
}
