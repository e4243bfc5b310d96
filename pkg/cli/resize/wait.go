package resize

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
)

const pollInterval = 200 * time.Millisecond

// errTimeout is the cause of the end of the wait's context after Options.Timeout.
var errTimeout = errors.New("timed out")

// progress follows the resize of one container through the versions of its pod.
type progress struct {
	// requestedPod is the pod as the command's patch left it.
	requestedPod  *corev1.Pod
	containerName string
	// staleCondition describes an earlier request. It is the zero value if there is none.
	staleCondition corev1.PodCondition
	// acceptsAnyBudget is true if right-sizing chooses the budget, so that the command cannot know it.
	acceptsAnyBudget bool
}

// newProgress returns the progress of the request that changed oldPod to pod.
func newProgress(oldPod, pod *corev1.Pod, containerName string, isRightSized bool) *progress {
	// An invalid annotation has the zero Budget, which differs from every valid one.
	oldBudget, _ := request.ParseBudget(oldPod, containerName)
	budget, _ := request.ParseBudget(pod, containerName)
	result := &progress{
		requestedPod:     pod,
		containerName:    containerName,
		acceptsAnyBudget: isRightSized && budget.Override == 0,
	}
	condition := request.FindResizedCondition(pod)
	if condition != nil && oldBudget.Desired() != budget.Desired() {
		result.staleCondition = *condition
	}
	return result
}

// waitForResize polls the pod and prints each new reason, until the container has its desired budget.
func (o *Options) waitForResize(ctx context.Context, resize *progress) error {
	pod := resize.requestedPod
	if o.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, o.Timeout, errTimeout)
		defer cancel()
	}

	lastReason := ""
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		current, err := o.pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return false, fmt.Errorf("getting pod %q: %w", pod.Name, err)
		}
		isComplete, reason, err := resize.evaluate(current)
		if reason != "" && reason != lastReason {
			lastReason = reason
			// The resize continues whether or not its progress can be shown.
			_ = printers.PrintLinef(o.ErrOut, "waiting: %s", reason)
		}
		return isComplete, err
	})
	if err != nil && errors.Is(context.Cause(ctx), errTimeout) {
		return fmt.Errorf("the resize of pod %q did not complete within %s, and is still requested", pod.Name, o.Timeout)
	}
	if err != nil {
		return err
	}
	return o.printOutcome(pod, "resized")
}

// isRightSized reports whether the pod or its namespace enables right-sizing. An unreadable namespace does not.
func (o *Options) isRightSized(ctx context.Context, pod *corev1.Pod) bool {
	namespace, err := o.namespaces.Get(ctx, pod.Namespace, metav1.GetOptions{})
	return workload.IsRightSized(pod, err == nil && workload.HasRightSizeLabel(namespace))
}

// evaluate reports whether the resize is complete in pod, or else the reason to print, which may be empty. It returns
// an error if the resize cannot complete.
func (p *progress) evaluate(pod *corev1.Pod) (isComplete bool, reason string, err error) {
	if err := p.validateSameRequest(pod); err != nil {
		return false, "", err
	}
	budget, err := request.ParseBudget(pod, p.containerName)
	if err != nil {
		return false, "", err
	}
	granted := findGrant(pod, p.containerName)
	if granted == nil {
		return false, "the pod is not scheduled yet", nil
	}
	isRoundedUp := granted.IsMIG() && granted.VRAM > budget.Desired()
	// Removing the annotation does not grow a container that has exited.
	keepsBudget := budget.Override == 0 && granted.VRAM < budget.Desired() && request.HasExited(pod, granted)
	isGranted := granted.VRAM == budget.Desired() || p.acceptsAnyBudget || isRoundedUp || keepsBudget
	isGranted = isGranted && granted.ShrinkTarget == 0

	// The scheduler writes the condition together with the grant, so True is never left over from an earlier grant.
	condition := request.FindResizedCondition(pod)
	if condition == nil || condition.Status == corev1.ConditionTrue {
		return isGranted, "", nil
	}
	if condition.Reason == p.staleCondition.Reason && condition.Message == p.staleCondition.Message {
		return false, "", nil
	}
	if condition.Reason == v1alpha1.ReasonResizeInfeasible {
		return false, "", fmt.Errorf("the resize of pod %q is infeasible: %s", pod.Name, printers.Sanitize(condition.Message))
	}
	return false, condition.Message, nil
}

// validateSameRequest returns an error if pod has ended or been replaced, or if its annotation has changed again.
func (p *progress) validateSameRequest(pod *corev1.Pod) error {
	if pod.UID != p.requestedPod.UID {
		return fmt.Errorf("pod %q was replaced", pod.Name)
	}
	key := request.GetResizeKey(p.containerName)
	if pod.Annotations[key] != p.requestedPod.Annotations[key] {
		return fmt.Errorf("another request has changed annotation %s of pod %q", key, pod.Name)
	}
	return validateActive(pod)
}
