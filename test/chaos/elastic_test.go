package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	// elasticWorkerCount is the number of concurrent pods on the elastic cards.
	elasticWorkerCount = 10
	// elasticCardSelector selects the elastic cards.
	elasticCardSelector = "berth.sh/model=a30"
	// elasticStepCount is the number of resizes or allocations in the life of a pod.
	elasticStepCount = 4
	// elasticStepTimeout limits the wait for a start or a resize, either of which may lack capacity indefinitely.
	// On a busy machine, a start during a fault takes tens of seconds.
	elasticStepTimeout = time.Minute
)

// elasticLoad runs fixed pods that are resized and use their whole budgets, together with burstable pods that try to
// use up to their limits.
type elasticLoad struct {
	*loadGenerator
	auditor *capAuditor
}

// run generates load until ctx is canceled, and then deletes its pods.
func (l *elasticLoad) run(ctx, cleanupCtx context.Context) {
	var workers sync.WaitGroup
	for workerIndex := range elasticWorkerCount {
		workers.Go(func() {
			for ctx.Err() == nil {
				podNumber := l.lastPodNumber.Add(1)
				random := rand.New(rand.NewPCG(l.seed, uint64(podNumber)))
				name := fmt.Sprint("elastic-", podNumber)
				if workerIndex%2 == 0 {
					l.runFixedPod(ctx, name, random)
				} else {
					l.runBurstablePod(ctx, name, random)
				}
				retryWrite(cleanupCtx, func() error {
					pod := &corev1.Pod{Namespace: corev1.NamespaceDefault, Name: name}
					return client.IgnoreNotFound(l.writer.Delete(cleanupCtx, pod))
				})
			}
		})
	}
	workers.Wait()
}

// runFixedPod resizes a pod several times, and allocates each new budget as soon as it is the pod's cap. The pod's
// priority is above that of the burstable pods, so its budgets take back what they have borrowed.
func (l *elasticLoad) runFixedPod(ctx context.Context, name string, random *rand.Rand) {
	limitBytes := (4 + random.Int64N(7)) * gibibyte
	pod := NewPod(name, fmt.Sprint("vram=", limitBytes), WithCardSelector(elasticCardSelector), WithPriorityClass("high"))
	if !l.startPod(ctx, pod) {
		return
	}
	for range elasticStepCount {
		budgetBytes := gibibyte + random.Int64N(limitBytes/gibibyte)*gibibyte
		l.auditor.addRequestedBudget(name, budgetBytes)
		l.annotatePod(ctx, pod, v1alpha1.AnnotationResizePrefix+"main", fmt.Sprint(budgetBytes/gibibyte, "Gi"))
		// A shrink is pending until the usage falls.
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		l.annotatePod(ctx, pod, kubelet.AnnotationVRAMUsed, "512Mi")
		if !waitForStep(ctx, func() bool { return l.auditor.getCapBytes(name) == budgetBytes }) {
			return
		}
		l.annotatePod(ctx, pod, kubelet.AnnotationVRAMUsed, strconv.FormatInt(budgetBytes, 10))
		time.Sleep(time.Duration(200+random.IntN(400)) * time.Millisecond)
		// A larger request would cancel a shrink that the scheduler has not completed. The cap would then return to the
		// older budget, which the pod still has, and the auditor cannot distinguish that from an outdated grant.
		if !waitForStep(ctx, func() bool { return l.hasGrantedBudget(ctx, pod, budgetBytes) }) {
			return
		}
	}
}

// hasGrantedBudget reports whether the stored grant of pod has budgetBytes, and no shrink in progress.
func (l *elasticLoad) hasGrantedBudget(ctx context.Context, pod *corev1.Pod, budgetBytes int64) bool {
	var stored corev1.Pod
	if err := l.writer.Get(ctx, client.ObjectKeyFromObject(pod), &stored); err != nil {
		return false
	}
	grants := parseGrants(&stored)
	return len(grants) == 1 && grants[0].VRAM == budgetBytes && grants[0].ShrinkTarget == 0
}

// runBurstablePod loads and unloads models of random sizes. The pod ignores any notice to release VRAM.
func (l *elasticLoad) runBurstablePod(ctx context.Context, name string, random *rand.Rand) {
	pod := NewPod(name, "vram=20Gi vram-min=1Gi", WithCardSelector(elasticCardSelector))
	pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	if !l.startPod(ctx, pod) {
		return
	}
	for range elasticStepCount {
		l.annotatePod(ctx, pod, kubelet.AnnotationVRAMUsed, fmt.Sprint(random.IntN(5)*5, "Gi"))
		time.Sleep(time.Duration(500+random.IntN(2000)) * time.Millisecond)
	}
}

// startPod creates a pod, and reports whether its container has started within elasticStepTimeout.
func (l *elasticLoad) startPod(ctx context.Context, pod *corev1.Pod) bool {
	retryWrite(ctx, func() error {
		return client.IgnoreAlreadyExists(l.writer.Create(ctx, pod.DeepCopy()))
	})
	return waitForStep(ctx, func() bool { return l.auditor.getCapBytes(pod.Name) > 0 })
}

func (l *elasticLoad) annotatePod(ctx context.Context, pod *corev1.Pod, key, value string) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value))
	retryWrite(ctx, func() error {
		return client.IgnoreNotFound(l.writer.Patch(ctx, pod.DeepCopy(), patch))
	})
}

// waitForStep reports whether isDone has become true within elasticStepTimeout.
func waitForStep(ctx context.Context, isDone func() bool) bool {
	err := wait.PollUntilContextTimeout(ctx, pollPeriod, elasticStepTimeout, true, func(context.Context) (bool, error) {
		return isDone(), nil
	})
	return err == nil
}

// checkCapResults returns an error if the auditor found a violation, or saw no growth, shrink or loan.
func checkCapResults(counts capCounts, violations []string) error {
	if len(violations) > 0 {
		return fmt.Errorf("the cap auditor found:\n%s", strings.Join(violations, "\n"))
	}
	if counts.growthCount == 0 || counts.shrinkCount == 0 || counts.loanCount == 0 {
		return fmt.Errorf("the cap auditor saw %+v, expected at least one of each", counts)
	}
	return nil
}
