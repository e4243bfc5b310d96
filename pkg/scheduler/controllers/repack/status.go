package repack

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const evictionTimeoutMessage = "not every pod could be evicted in time; see their events, and check that berth-controller is running"

// isHeld reports whether repack is in phase Held, in which its capacity is reserved and its pods may be evicted.
func isHeld(repack *v1alpha1.GPURepack) bool {
	return repack.Status.Phase == v1alpha1.RepackHeld
}

// setHeld sets phase Held and its two deadlines. gracePeriod is the longest time that an evicted pod may take to exit.
func (c *controller) setHeld(repack *v1alpha1.GPURepack, message string, now time.Time, gracePeriod time.Duration) {
	repack.Status = v1alpha1.GPURepackStatus{
		Phase:      v1alpha1.RepackHeld,
		Message:    message,
		EvictUntil: metav1.NewTime(now.Add(c.Timeout)),
		// One Timeout is for the evictions, and one for the binds that follow the grace period.
		HeldUntil: metav1.NewTime(now.Add(2*c.Timeout + gracePeriod)),
	}
}

func setDone(repack *v1alpha1.GPURepack, message string) {
	repack.Status.Phase = v1alpha1.RepackDone
	repack.Status.Message = message
}

func setFailed(repack *v1alpha1.GPURepack, message string) {
	repack.Status.Phase = v1alpha1.RepackFailed
	repack.Status.Message = message
}

func getGracePeriod(pod *corev1.Pod) time.Duration {
	return time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
}
