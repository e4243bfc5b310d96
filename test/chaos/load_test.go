package chaos

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// workerCount is the number of concurrent pods. Together they request about the capacity of the fleet.
const workerCount = 120

// loadGenerator runs workers that each create a random pod, let it run, end it, and continue with the next.
type loadGenerator struct {
	writer      client.Client
	cacheReader client.Reader
	seed        uint64

	lastPodNumber  atomic.Int64
	completedCount atomic.Int64
	// conflictCount is the number of pods that the controller failed because of a conflicting grant.
	conflictCount atomic.Int64
}

func newLoadGenerator(c *harness.Cluster, seed uint64) *loadGenerator {
	podCache, err := cache.New(c.AdminConfig, cache.Options{Scheme: kube.NewScheme()})
	c.RequireNoError(err)
	go func() {
		_ = podCache.Start(c.Context())
	}()
	podCache.WaitForCacheSync(c.Context())
	return &loadGenerator{
		writer:      c.Client,
		cacheReader: podCache,
		seed:        seed,
	}
}

// run generates load until ctx is canceled. It does not delete the pods that exist at that time.
func (l *loadGenerator) run(ctx context.Context) {
	var workers sync.WaitGroup
	for range workerCount {
		workers.Go(func() {
			for ctx.Err() == nil {
				l.runPodLifecycle(ctx, l.lastPodNumber.Add(1))
			}
		})
	}
	workers.Wait()
}

func (l *loadGenerator) runPodLifecycle(ctx context.Context, podNumber int64) {
	random := rand.New(rand.NewPCG(l.seed, uint64(podNumber)))
	pod := newRandomPod(fmt.Sprint("p", podNumber), random)
	retryWrite(ctx, func() error {
		return client.IgnoreAlreadyExists(l.writer.Create(ctx, pod.DeepCopy()))
	})

	// One pod in twelve is deleted without waiting, whether it is pending, being bound or starting.
	if random.IntN(12) > 0 {
		l.waitForStart(ctx, pod)
	}
	time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
	if ctx.Err() != nil {
		return
	}

	// A quarter of the pods succeed first, half are force-deleted, and the rest are deleted gracefully.
	var deleteOptions []client.DeleteOption
	switch random.IntN(4) {
	case 0:
		// The pod is deleted even if this patch fails.
		_ = l.writer.Status().Patch(ctx, pod, newSucceededPatch())
	case 1, 2:
		deleteOptions = append(deleteOptions, client.GracePeriodSeconds(0))
	}
	retryWrite(ctx, func() error {
		return client.IgnoreNotFound(l.writer.Delete(ctx, pod, deleteOptions...))
	})
	l.completedCount.Add(1)
}

// waitForStart waits until a pod runs, fails with a grant conflict or disappears, or until ctx is canceled.
func (l *loadGenerator) waitForStart(ctx context.Context, pod *corev1.Pod) {
	wasCached := false
	_ = wait.PollUntilContextCancel(ctx, pollPeriod, false, func(ctx context.Context) (bool, error) {
		var current corev1.Pod
		err := l.cacheReader.Get(ctx, client.ObjectKeyFromObject(pod), &current, client.UnsafeDisableDeepCopy)
		if current.Status.Reason == v1alpha1.EventGrantConflict {
			l.conflictCount.Add(1)
			return true, nil
		}
		hasDisappeared := wasCached && err != nil
		wasCached = err == nil
		return isRunning(&current) || hasDisappeared, nil
	})
}

func newRandomPod(name string, random *rand.Rand) *corev1.Pod {
	onSharedCard := WithCardSelector(sharedCardSelector)
	vramMebibytes := 512 + random.Int64N(9000)
	vramLimit := fmt.Sprintf("vram=%dMi", vramMebibytes)
	// Of 40 pods, 10 request a MIG instance, 1 a whole card, 2 any two cards, and 2 two linked cards. 3 have two
	// containers, and 4 request HAMi's resources from the default scheduler.
	kind := random.IntN(40)
	switch {
	case kind < 10:
		profiles := []string{"1g.10gb", "1g.10gb", "1g.10gb", "2g.20gb", "3g.40gb", "4g.40gb"}
		return NewPod(name, "mig-"+profiles[random.IntN(len(profiles))]+"=1")
	case kind < 11:
		return NewPod(name, "gpu=1", onSharedCard)
	case kind < 13:
		return NewPod(name, vramLimit+" cards=2", onSharedCard)
	case kind < 15:
		return NewPod(name, vramLimit+" cards=2", onSharedCard, WithInterconnect("nvlink"))
	case kind < 18:
		return NewPod(name, vramLimit, onSharedCard, WithContainer("second", "vram=1Gi"))
	case kind < 22:
		return NewPod(name, fmt.Sprint("nvidia.com/gpu=1 nvidia.com/gpumem=", vramMebibytes), onSharedCard, UseDefaultScheduler,
			WithAnnotation(vendorRequestAnnotation, strconv.FormatInt(vramMebibytes*mebibyte, 10)))
	default:
		return NewPod(name, vramLimit, onSharedCard)
	}
}

// retryWrite repeats write until it succeeds or ctx is canceled. The delay grows, so that the retries do not slow the
// start of a crashed API server.
func retryWrite(ctx context.Context, write func() error) {
	backoff := wait.Backoff{
		Duration: 300 * time.Millisecond,
		Factor:   2,
		Cap:      5 * time.Second,
		Steps:    math.MaxInt,
	}
	const immediate, sliding = true, true
	_ = backoff.DelayFunc().Until(ctx, immediate, sliding, func(context.Context) (bool, error) {
		err := write()
		return err == nil, nil
	})
}

func newSucceededPatch() client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`))
}
