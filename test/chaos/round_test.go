package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// stepTimeout covers several consecutive faults on a busy machine. It is shorter than a scheduler's five-minute
	// retry of unschedulable pods, so that a missing requeue fails the test.
	stepTimeout = 4 * time.Minute
	// slowStepDuration is the duration above which a step is logged.
	slowStepDuration = 20 * time.Second
	pollPeriod       = 100 * time.Millisecond

	// appLabel holds the role of a pod in its round, such as "victim".
	appLabel = "app"
)

// round is one run of a scenario, on a node that no other pods use. Each step retries through faults. After a step has
// failed, err is set and the later steps do nothing.
type round struct {
	cluster   *harness.Cluster
	auditor   *podAuditor
	random    *rand.Rand
	name      string
	namespace string
	nodeName  string
	err       error
}

// retryStep calls attempt until it returns nil. description names the step in the log and in r.err.
func (r *round) retryStep(description string, attempt func(ctx context.Context) error) {
	if r.err != nil {
		return
	}
	ctx := r.cluster.Context()
	startTime := time.Now()
	var lastErr error
	err := wait.PollUntilContextTimeout(ctx, pollPeriod, stepTimeout, true, func(context.Context) (bool, error) {
		lastErr = attempt(ctx)
		return lastErr == nil, nil
	})
	if err != nil {
		r.checkStep(description, cmp.Or(lastErr, err))
		return
	}
	if elapsed := time.Since(startTime); elapsed > slowStepDuration {
		r.cluster.T().Logf("round %s: %s took %s", r.name, description, elapsed.Round(time.Second))
	}
}

// checkStep fails the round if err is not nil, unless an earlier step has failed.
func (r *round) checkStep(description string, err error) {
	if r.err == nil && err != nil {
		r.err = fmt.Errorf("round %s: %s: %w; its pods are %s", r.name, description, err, describePods(r.listPods()))
	}
}

// listPods returns the round's pods as etcd has them. The caller must not modify them.
func (r *round) listPods() []*corev1.Pod {
	return r.auditor.listPodsWithLabel(roundLabel, r.name)
}

// newPod returns a pod of the round that can run only on the round's node.
func (r *round) newPod(app, limits string, options ...PodOption) *corev1.Pod {
	options = append(options, WithNamespace(r.namespace), WithHostname(r.nodeName))
	pod := NewPod(r.name+"-"+app, limits, options...)
	pod.Labels = map[string]string{roundLabel: r.name, appLabel: app}
	return pod
}

// newPodTemplate returns a template with the labels, annotations and spec of pod.
func newPodTemplate(pod *corev1.Pod) corev1.PodTemplateSpec {
	template := harness.NewPodTemplate(pod)
	template.Labels = pod.Labels
	return template
}

func (r *round) createObject(object client.Object) {
	r.retryStep("creating "+object.GetName(), func(ctx context.Context) error {
		return client.IgnoreAlreadyExists(r.cluster.Client.Create(ctx, object))
	})
}

func (r *round) deleteObject(object client.Object) {
	r.retryStep("deleting "+object.GetName(), func(ctx context.Context) error {
		return client.IgnoreNotFound(r.cluster.Client.Delete(ctx, object))
	})
}

// waitForPod returns a pod of app that is not terminating and satisfies matches, or an empty pod after a failure.
func (r *round) waitForPod(app, description string, matches func(*corev1.Pod) bool) *corev1.Pod {
	found := &corev1.Pod{}
	r.retryStep("waiting for "+app+" to be "+description, func(context.Context) error {
		for _, pod := range r.listPods() {
			if pod.Labels[appLabel] == app && pod.DeletionTimestamp == nil && matches(pod) {
				found = pod
				return nil
			}
		}
		return errors.New("no pod matches")
	})
	return found
}

func (r *round) waitForRunning(app string) *corev1.Pod {
	return r.waitForPod(app, "running", isRunning)
}

// createAndWaitForAttempt creates a pod, and waits for its first scheduling attempt. If the pod was wrongly bound, the
// auditor reports that.
func (r *round) createAndWaitForAttempt(pod *corev1.Pod) {
	r.createObject(pod)
	r.waitForPod(pod.Labels[appLabel], "bound or unschedulable", isBoundOrUnschedulable)
}

func isBoundOrUnschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" || slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Reason == corev1.PodReasonUnschedulable
	})
}

func (r *round) patchPod(pod *corev1.Pod, mergePatch string) {
	r.retryStep("patching "+pod.Name, func(ctx context.Context) error {
		patch := client.RawPatch(types.MergePatchType, []byte(mergePatch))
		return client.IgnoreNotFound(r.cluster.Client.Patch(ctx, pod.DeepCopy(), patch))
	})
}

// markSucceeded ends a pod without a deletion, which the auditor would count as an eviction.
func (r *round) markSucceeded(pod *corev1.Pod) {
	r.retryStep("marking "+pod.Name+" as succeeded", func(ctx context.Context) error {
		return client.IgnoreNotFound(r.cluster.Client.Status().Patch(ctx, pod.DeepCopy(), newSucceededPatch()))
	})
}

// deleteObjects closes the round, and deletes its workloads and pods.
func (r *round) deleteObjects() {
	r.auditor.closeRound(r.name)
	r.retryStep("deleting its objects", func(ctx context.Context) error {
		for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &batchv1.Job{}, &corev1.Pod{}} {
			err := r.cluster.Client.DeleteAllOf(ctx, kind,
				client.InNamespace(r.namespace),
				client.MatchingLabels{roundLabel: r.name},
				client.GracePeriodSeconds(0),
				client.PropagationPolicy(metav1.DeletePropagationBackground))
			if err != nil {
				return err
			}
		}
		return CheckValue("count of pods", len(r.listPods()), 0)
	})
}
