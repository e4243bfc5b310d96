package chaos

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	. "github.com/berth-sh/berth/test/fixture"
)

// runGrowthInPlace frees VRAM on the card of a replica that has outgrown its grant. The replica must keep running.
func runGrowthInPlace(r *round) {
	replica, filler := outgrowGrant(r)
	r.markSucceeded(filler)
	grown := waitForLargerGrant(r, replica)
	if r.err == nil && grown.UID != replica.UID {
		r.err = fmt.Errorf("round %s: %s was replaced by %s, expected a resize in place", r.name, replica.Name, grown.Name)
	}
}

// runGrowthByReplacement frees the other card of the node, so that a replica that has outgrown its grant must be replaced.
func runGrowthByReplacement(r *round) {
	r.createObject(r.newPod("blocker", "gpu=1"))
	blocker := r.waitForRunning("blocker")
	replica, _ := outgrowGrant(r)
	r.markSucceeded(blocker)
	waitForLargerGrant(r, replica)
}

func waitForLargerGrant(r *round, replica *corev1.Pod) *corev1.Pod {
	return r.waitForPod("service", "running with a larger grant", func(pod *corev1.Pod) bool {
		return isRunning(pod) && sumGrantedVRAM(pod) > sumGrantedVRAM(replica)
	})
}

// outgrowGrant has a right-sized replica outgrow its grant on a card that filler has filled, while another pod waits for
// VRAM.
func outgrowGrant(r *round) (replica, filler *corev1.Pod) {
	const limitBytes = 12 * gibibyte
	pod := r.newPod("service", fmt.Sprint("vram=", limitBytes),
		WithAnnotation(v1alpha1.AnnotationRightSize, "auto"),
		WithAnnotation(kubelet.AnnotationVRAMUsed, "2Gi"))
	r.createObject(&appsv1.Deployment{
		Namespace: r.namespace,
		Name:      pod.Name,
		Labels:    pod.Labels,
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: newPodTemplate(pod),
		},
	})
	replica = r.waitForRunning("service")
	waitForRecommendation(r, pod.Name, func(recommendedBytes int64) bool {
		return recommendedBytes < limitBytes
	})
	// The scheduler may see the recommendation only after it has placed a replacement.
	for r.err == nil && sumGrantedVRAM(replica) == limitBytes {
		oldUID := replica.UID
		r.markSucceeded(replica)
		replica = r.waitForPod("service", "replaced", func(pod *corev1.Pod) bool {
			return isRunning(pod) && pod.UID != oldUID
		})
	}
	grantedBytes := sumGrantedVRAM(replica)

	fillerBytes := sharedCardBytes - reservedBytes - grantedBytes
	r.createObject(r.newPod("filler", fmt.Sprint("vram=", fillerBytes)))
	filler = r.waitForRunning("filler")
	r.createAndWaitForAttempt(r.newPod("competitor", fmt.Sprint("vram=", grantedBytes)))
	// The replica outgrows its grant, which raises the recommendation.
	usedBytes := grantedBytes + 50*mebibyte
	r.patchPod(replica, fmt.Sprintf(`{"metadata":{"annotations":{%q:"%d"}}}`, kubelet.AnnotationVRAMUsed, usedBytes))
	waitForRecommendation(r, pod.Name, func(recommendedBytes int64) bool {
		return recommendedBytes > grantedBytes
	})
	// An eviction without a reservation would occur within this time, and leave the service without a replica.
	time.Sleep(3 * time.Second)
	r.waitForRunning("service")
	return replica, filler
}

// waitForRecommendation waits until the WorkingSet of a Deployment has a recommendation that satisfies matches.
func waitForRecommendation(r *round, deploymentName string, matches func(recommendedBytes int64) bool) {
	key := client.ObjectKey{Namespace: r.namespace, Name: "deployment." + deploymentName + ".main"}
	r.retryStep("waiting for a recommendation", func(ctx context.Context) error {
		var workingSet v1alpha1.WorkingSet
		if err := r.cluster.Client.Get(ctx, key, &workingSet); err != nil {
			return err
		}
		if recommended := workingSet.Status.Recommended; recommended == nil || !matches(recommended.Value()) {
			return fmt.Errorf("the WorkingSet has status %+v", workingSet.Status)
		}
		return nil
	})
}
