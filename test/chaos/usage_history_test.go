package chaos

import (
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// usagePeriod is how often the controller writes the usage history.
	usagePeriod = 3 * time.Second
	// meteredPodName is the name of a pod that has a budget of 1Gi throughout the faults.
	meteredPodName = "metered"
)

func newMeteredPod() *corev1.Pod {
	return NewPod(meteredPodName, "vram=1Gi", WithHostname("metered-0"))
}

// requireExactUsageHistory waits until the history includes endTime, and requires that it has counted each second of the
// metered pod once. That includes the time without a controller, because the pod still exists and was never resized.
func requireExactUsageHistory(c *harness.Cluster, endTime time.Time) {
	var usage harness.RecordedUsage
	c.WaitUntil(func() error {
		usage = c.ReadUsageHistory("pod/" + meteredPodName)
		if !usage.Through.After(endTime) {
			return fmt.Errorf("the history ends at %s, expected after %s", usage.Through, endTime)
		}
		return nil
	})
	_, scheduled := podutil.GetPodCondition(&c.GetPod(meteredPodName).Status, corev1.PodScheduled)
	expected := usage.Through.Sub(scheduled.LastTransitionTime.Time).Seconds()
	c.T().Logf("usage history: %.1f GiB-seconds in %.0f seconds", usage.GiBSeconds, expected)
	// The time of the bind is rounded to a second. A write that was lost or repeated would be a whole usagePeriod.
	if math.Abs(usage.GiBSeconds-expected) > 2 {
		c.T().Errorf("the history has %.1f GiB-seconds of pod %s, expected %.0f", usage.GiBSeconds, meteredPodName, expected)
	}
}
