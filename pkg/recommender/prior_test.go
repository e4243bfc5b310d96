package recommender_test

import (
	"testing"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/recommender"
)

func TestChangeFingerprintKeepsPrior(t *testing.T) {
	// Each step rolls out a revision on the status that the previous step left.
	steps := []struct {
		name         string
		fingerprint  string
		peak         size.Bytes
		confidence   v1alpha1.Confidence
		expectedNeed size.Bytes
	}{
		{name: "first revision", fingerprint: "a", peak: 4 * size.Gi, confidence: "High", expectedNeed: 4 * size.Gi},
		{name: "short revision", fingerprint: "b", peak: size.Gi, confidence: "Low", expectedNeed: 4 * size.Gi},
		{name: "second short revision", fingerprint: "c", peak: size.Gi, confidence: "Low", expectedNeed: 4 * size.Gi},
		{name: "rollback", fingerprint: "a", peak: size.Gi, confidence: "High", expectedNeed: 4 * size.Gi},
		{name: "long revision", fingerprint: "d", peak: 2 * size.Gi, confidence: "Medium", expectedNeed: 2 * size.Gi},
	}
	now := time.Unix(0, 0)
	var status v1alpha1.WorkingSetStatus
	for _, step := range steps {
		recommender.ChangeFingerprint(&status, step.fingerprint, now)
		observation := recommender.Observation{Peak: step.peak, BusyDuration: time.Minute}
		recommender.RecordObservation(&status.History, observation, now)
		status.Confidence = step.confidence

		if actual := workload.ComputeLastKnownNeed(&status); actual != step.expectedNeed {
			t.Fatalf("after the %s, the last known need is %s, expected %s", step.name, actual, step.expectedNeed)
		}
	}
}

func TestIdleObservationIsNoKnownNeed(t *testing.T) {
	var status v1alpha1.WorkingSetStatus
	recommender.RecordObservation(&status.History, recommender.Observation{Peak: 300 * size.Mi}, time.Unix(0, 0))
	if actual := workload.ComputeLastKnownNeed(&status); actual != 0 {
		t.Errorf("the last known need is %s, expected 0", actual)
	}
}
