package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	. "github.com/berth-sh/berth/test/fixture"
)

// selectHostLimit returns a limit for more than half of a node's CPU, or more than half of its memory.
func selectHostLimit(random *rand.Rand) string {
	if random.IntN(2) == 0 {
		return fmt.Sprintf("cpu=%d", 9+random.IntN(8))
	}
	return fmt.Sprintf("memory=%dGi", 33+random.IntN(32))
}

// newPreemptionScenario returns a scenario in which a pod of one scheduler preempts a pod of the same or the other
// scheduler. The node is then freed while each scheduler has a pending pod for it.
func newPreemptionScenario(preemptorScheduler, victimScheduler string) func(*round) {
	return func(r *round) {
		runPreemption(r, preemptorScheduler, victimScheduler)
	}
}

// runPreemption runs four pods, of which no two fit on the node together. The preemptor evicts the victim while the
// competitor, which has the victim's scheduler, is pending. The preemptor then succeeds while the successor, which has
// the preemptor's scheduler, is pending too. Only one of the two pending pods may be bound.
func runPreemption(r *round, preemptorScheduler, victimScheduler string) {
	hostLimit := selectHostLimit(r.random)
	if preemptorScheduler == victimScheduler && r.random.IntN(2) == 0 {
		// The pods compete only for VRAM.
		hostLimit = ""
	}
	newPod := func(app, schedulerName string, options ...PodOption) *corev1.Pod {
		if schedulerName == corev1.DefaultSchedulerName {
			return r.newPod(app, hostLimit, append(options, UseDefaultScheduler)...)
		}
		return r.newPod(app, "vram=16Gi "+hostLimit, append(options, MarkPreemptible)...)
	}
	exitDelaySeconds := int64(1 + r.random.IntN(2))
	r.createObject(newPod("victim", victimScheduler, WithPreStopSleep(exitDelaySeconds)))
	r.waitForRunning("victim")
	r.createAndWaitForAttempt(newPod("competitor", victimScheduler))
	r.createObject(newPod("preemptor", preemptorScheduler, WithPriorityClass("high")))
	preemptor := r.waitForRunning("preemptor")

	r.createAndWaitForAttempt(newPod("successor", preemptorScheduler))
	r.markSucceeded(preemptor)
	r.retryStep("waiting for the competitor or the successor to run", func(context.Context) error {
		for _, pod := range r.listPods() {
			if isRunning(pod) && pod.UID != preemptor.UID {
				return nil
			}
		}
		return errors.New("neither pod is running")
	})
	// A second bind would occur within this time. Missing it only makes the round less strict.
	time.Sleep(2 * time.Second)
}

// runKueuePreemption has Kueue preempt a Job while a pod of the default scheduler competes for the reserved capacity.
func runKueuePreemption(r *round) {
	hostLimit := selectHostLimit(r.random)
	r.createObject(newJob(r.newPod("victim", "vram=16Gi "+hostLimit, WithPreStopSleep(3))))
	r.waitForRunning("victim")

	gatedPod := r.newPod("preemptor", "vram=16Gi "+hostLimit, WithPriorityClass("high"))
	gatedPod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/wait"}}
	r.createObject(newJob(gatedPod))
	preemptor := r.waitForPod("preemptor", "created", func(*corev1.Pod) bool { return true })
	r.createAndWaitForAttempt(r.newPod("competitor", hostLimit, UseDefaultScheduler))
	r.retryStep("waiting for the victim to exit", func(context.Context) error {
		for _, pod := range r.listPods() {
			if pod.Labels[appLabel] == "victim" {
				return fmt.Errorf("pod %s still exists", pod.Name)
			}
		}
		return nil
	})

	// Only the reservation keeps the competitor off the node during this time.
	time.Sleep(time.Second)
	r.patchPod(preemptor, `{"spec":{"schedulingGates":null}}`)
	r.waitForRunning("preemptor")
}

// newJob returns a Job that runs pod once.
func newJob(pod *corev1.Pod) *batchv1.Job {
	template := newPodTemplate(pod)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		Namespace: pod.Namespace,
		Name:      pod.Name,
		Labels:    pod.Labels,
		Spec:      batchv1.JobSpec{Template: template},
	}
}
