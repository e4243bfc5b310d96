package integration

import (
	"net/http"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestBindFailures(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleCardFleet, harness.WithoutScheduler).StartAudit()
	runScenarios(t, c, map[string]scenario{
		"outcome is unknown":                   testUnknownBindOutcomeKeepsCapacity,
		"outcome is unknown past bindPatience": testExpiredBindCannotCommit,
		"bind is always forbidden":             testForbiddenBindBlocksNoOtherPod,
		"pod is deleted during its bind":       testDeletionDuringBindReleasesCapacity,
		"pod is edited during its bind":        testPodEditedDuringBindIsBound,
	})
}

// createPodWithFailingBind starts a scheduler with pluginArgs, and creates the pod "failing". Each bind request for
// that pod is answered with statusCode and not forwarded. The returned function forwards the first of those requests.
func createPodWithFailingBind(c *harness.Cluster, statusCode int, pluginArgs string) (forwardFirstRequest func() int) {
	firstRequest := make(chan func() int, 1)
	proxyConfig := c.StartBindProxy(func(podName string, forward func() int) int {
		if podName != "failing" {
			return forward()
		}
		select {
		case firstRequest <- forward:
		default:
		}
		return statusCode
	})
	c.StartScheduler(proxyConfig, writeSchedulerConfig(c, pluginArgs))
	c.CreatePods(NewPod("failing", "vram=8Gi"))
	return <-firstRequest
}

func testUnknownBindOutcomeKeepsCapacity(c *harness.Cluster) {
	forwardBind := createPodWithFailingBind(c, http.StatusGatewayTimeout, "")
	c.CreateAndWaitForUnschedulable(NewPod("competitor", "vram=8Gi"), "pod default/failing")
	c.RequireEqual("status code of the delayed bind", forwardBind(), http.StatusCreated)
	c.WaitForRunning("failing")
	c.WaitForEvent("failing", "Scheduled")
	c.WaitForUnschedulable("competitor")
}

func testExpiredBindCannotCommit(c *harness.Cluster) {
	forwardBind := createPodWithFailingBind(c, http.StatusInternalServerError, "bindPatience: 1s")
	c.CreateAndWaitForRunning(NewPod("competitor", "vram=8Gi"))
	c.RequireEqual("status code of the delayed bind", forwardBind(), http.StatusConflict)
}

func testForbiddenBindBlocksNoOtherPod(c *harness.Cluster) {
	createPodWithFailingBind(c, http.StatusForbidden, "")
	c.CreateAndWaitForRunning(NewPod("competitor", "vram=8Gi"))
}

func testDeletionDuringBindReleasesCapacity(c *harness.Cluster) {
	createPodWithFailingBind(c, http.StatusGatewayTimeout, "bindPatience: 1h")
	c.CreateAndWaitForUnschedulable(NewPod("competitor", "vram=8Gi"))
	c.ForceDeletePod("failing")
	c.WaitForRunning("competitor")
}

func testPodEditedDuringBindIsBound(c *harness.Cluster) {
	var editOnce sync.Once
	c.StartScheduler(c.StartBindProxy(func(podName string, forward func() int) int {
		editOnce.Do(func() {
			_, _ = c.TryKubectl("label", "pod", podName, "edited=true")
		})
		return forward()
	}))
	c.CreateAndWaitForRunning(NewPod("pod", "vram=8Gi"))
	c.RequireEqual("label", c.GetPod("pod").Labels["edited"], "true")
}

func TestConflictingGrantFailsLaterPod(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleCardFleet)
	c.CreateAndWaitForRunning(NewPod("earlier", "vram=8Gi"))

	// Bind a pod as a second leader would that has not seen the earlier pod.
	later := NewPod("later", "vram=8Gi", WithSchedulerName("another"))
	c.CreatePods(later)
	bindWithGrant(c, later, "arc-0", grant.Grant{Container: "main", Card: firstArcCard, VRAM: 8 * size.Gi})

	c.WaitForEvent("later", "GrantConflict", "earlier pods are granted 8Gi")
	c.RequireEqual("phase of the later pod", c.GetPod("later").Status.Phase, corev1.PodFailed)
	c.RequireEqual("phase of the earlier pod", c.GetPod("earlier").Status.Phase, corev1.PodRunning)
	c.CreateAndWaitForRunning(NewPod("next", "vram=3Gi"))
}
