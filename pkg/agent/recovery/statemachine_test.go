package recovery

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
)

// simulatedCard runs the state machine once per second. Its resets take no time and change nothing.
type simulatedCard struct {
	state *v1alpha1.Recovery
	now   time.Time
}

// observeFor repeats observed for duration, and returns each reset as "method@offset".
func (c *simulatedCard) observeFor(duration time.Duration, observed observation) []string {
	var resets []string
	for offset := time.Duration(0); offset < duration; offset += time.Second {
		observed.now = c.now
		next, dueReset := computeNextState(c.state, observed)
		c.state = next
		if dueReset != "" {
			c.state.Resets = append(c.state.Resets, metav1.NewTime(c.now))
			resets = append(resets, fmt.Sprintf("%s@%s", dueReset, offset))
		}
		c.now = c.now.Add(time.Second)
	}
	return resets
}

func TestComputeNextState(t *testing.T) {
	resettableFault := &device.Fault{ResetMethods: []device.ResetMethod{device.ResetMethodRebind, device.ResetMethodBus}}
	wedged := observation{fault: resettableFault}
	wedgedAndReleased := observation{fault: resettableFault, releasedAt: &metav1.Time{Time: time.Unix(1, 0)}}
	healthy := observation{isResponding: true}
	missing := observation{isMissing: true}
	deferrableFault := &device.Fault{ResetMethods: resettableFault.ResetMethods, IsDeferrable: true}
	draining := observation{fault: deferrableFault, isResponding: true, hasRunningContainers: true}
	drained := observation{fault: deferrableFault, isResponding: true}
	awaitingReboot := observation{fault: &device.Fault{IsDeferrable: true}, isResponding: true}
	firstReset := []string{"rebind@0s"}
	allResets := []string{"rebind@0s", "bus-reset@5s", "bus-reset@25s"}

	type period struct {
		duration       time.Duration
		observed       observation
		expectedResets []string
		expectedPhase  v1alpha1.RecoveryPhase
	}
	testCases := map[string][]period{
		"each release allows one more series of resets": {
			{duration: 24 * time.Hour, observed: wedged, expectedResets: allResets, expectedPhase: v1alpha1.RecoveryGaveUp},
			{duration: time.Hour, observed: wedgedAndReleased, expectedResets: allResets, expectedPhase: v1alpha1.RecoveryGaveUp},
			{duration: time.Hour, observed: wedgedAndReleased, expectedPhase: v1alpha1.RecoveryGaveUp},
		},
		"a release before the fault allows no extra resets": {
			{duration: time.Hour, observed: wedgedAndReleased, expectedResets: allResets, expectedPhase: v1alpha1.RecoveryGaveUp},
		},
		"resets outside the window are not counted": {
			{duration: time.Second, observed: wedged, expectedResets: firstReset, expectedPhase: v1alpha1.RecoveryWaiting},
			{duration: 24 * time.Hour, observed: healthy, expectedPhase: v1alpha1.RecoveryRecovered},
			{duration: time.Second, observed: wedged, expectedResets: firstReset, expectedPhase: v1alpha1.RecoveryWaiting},
		},
		"a quarantined card returns after responding for 10 minutes": {
			{duration: time.Minute, observed: wedged, expectedResets: allResets, expectedPhase: v1alpha1.RecoveryGaveUp},
			{duration: 9 * time.Minute, observed: healthy, expectedPhase: v1alpha1.RecoveryGaveUp},
			{duration: 2 * time.Minute, observed: healthy, expectedPhase: v1alpha1.RecoveryRecovered},
			{duration: time.Second, observed: wedged, expectedPhase: v1alpha1.RecoveryGaveUp},
		},
		"manual recovery never resets": {
			{duration: time.Hour, observed: observation{fault: resettableFault, isManual: true}, expectedPhase: v1alpha1.RecoveryWaiting},
			{duration: time.Second, observed: healthy, expectedPhase: v1alpha1.RecoveryRecovered},
		},
		"unknown settings never reset": {
			{
				duration:      time.Hour,
				observed:      observation{fault: resettableFault, areSettingsUnknown: true},
				expectedPhase: v1alpha1.RecoveryWaiting,
			},
		},
		"a fault without reset methods gives up immediately": {
			{duration: time.Second, observed: observation{fault: &device.Fault{}}, expectedPhase: v1alpha1.RecoveryGaveUp},
		},
		"a deferrable fault is reset once the card is empty": {
			{duration: 20 * time.Minute, observed: draining, expectedPhase: v1alpha1.RecoveryWaiting},
			{duration: time.Second, observed: drained, expectedResets: firstReset, expectedPhase: v1alpha1.RecoveryWaiting},
		},
		"a card that does not drain is quarantined, and reset after the evictions": {
			{duration: 29 * time.Minute, observed: draining, expectedPhase: v1alpha1.RecoveryWaiting},
			{duration: 24 * time.Hour, observed: draining, expectedPhase: v1alpha1.RecoveryGaveUp},
			{duration: time.Second, observed: drained, expectedResets: firstReset, expectedPhase: v1alpha1.RecoveryGaveUp},
		},
		"a working card on a node that needs a reboot is quarantined after 30 minutes": {
			{duration: 29 * time.Minute, observed: awaitingReboot, expectedPhase: v1alpha1.RecoveryWaiting},
			{duration: 2 * time.Minute, observed: awaitingReboot, expectedPhase: v1alpha1.RecoveryGaveUp},
		},
		"a missing card has 10 minutes to return": {
			{duration: 9 * time.Minute, observed: missing, expectedPhase: v1alpha1.RecoveryWaiting},
			{duration: 2 * time.Minute, observed: missing, expectedPhase: v1alpha1.RecoveryGaveUp},
		},
	}
	for name, periods := range testCases {
		t.Run(name, func(t *testing.T) {
			card := &simulatedCard{now: time.Unix(0, 0)}
			for index, current := range periods {
				actualResets := card.observeFor(current.duration, current.observed)
				if diff := cmp.Diff(current.expectedResets, actualResets); diff != "" {
					t.Fatalf("period %d: unexpected resets (-expected +actual):\n%s", index, diff)
				}
				if card.state.Phase != current.expectedPhase {
					t.Fatalf("period %d: the phase is %s, expected %s", index, card.state.Phase, current.expectedPhase)
				}
			}
		})
	}
}
