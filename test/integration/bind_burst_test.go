package integration

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	burstPodCount        = 1000
	burstSharedCardCount = 24
	burstMIGCardCount    = 8
	// burstCardCapacity is the VRAM of each shared card without its reserve.
	burstCardCapacity = 80 * size.Gi
	// burstRequestsBeforeCrash is the number of bind requests after which the test kills the scheduler.
	burstRequestsBeforeCrash = 300
)

// bindFault is what bindFaultInjector does to one bind request.
type bindFault string

const (
	bindFaultNone         bindFault = "none"
	bindFaultForbidden    bindFault = "forbidden"
	bindFaultRequestLost  bindFault = "request lost"
	bindFaultResponseLost bindFault = "response lost"
	bindFaultLateCommit   bindFault = "committed after the response"
	bindFaultSlow         bindFault = "slower than bindTimeout"

	// bindFaultKindCount includes bindFaultNone.
	bindFaultKindCount = 6
)

// bindFaultInjector applies each of five faults to one in twelve bind requests.
type bindFaultInjector struct {
	// crashPoint is closed at request number burstRequestsBeforeCrash.
	crashPoint      chan struct{}
	delayedRequests sync.WaitGroup

	// mutex guards the following fields.
	mutex        sync.Mutex
	random       *rand.Rand
	requestCount int
	faultCounts  map[bindFault]int
}

func (i *bindFaultInjector) selectFault() bindFault {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	i.requestCount++
	if i.requestCount == burstRequestsBeforeCrash {
		close(i.crashPoint)
	}
	faults := []bindFault{bindFaultForbidden, bindFaultRequestLost, bindFaultResponseLost, bindFaultLateCommit, bindFaultSlow}
	fault := bindFaultNone
	if index := i.random.IntN(12); index < len(faults) {
		fault = faults[index]
	}
	i.faultCounts[fault]++
	return fault
}

func (i *bindFaultInjector) getFaultCounts() map[bindFault]int {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return maps.Clone(i.faultCounts)
}

// interceptBind is a harness.BindInterceptor.
func (i *bindFaultInjector) interceptBind(_ string, forward func() int) int {
	switch i.selectFault() {
	case bindFaultForbidden:
		return http.StatusForbidden
	case bindFaultRequestLost:
		return http.StatusInternalServerError
	case bindFaultResponseLost:
		forward()
		return http.StatusGatewayTimeout
	case bindFaultLateCommit:
		i.delayedRequests.Go(func() {
			time.Sleep(300 * time.Millisecond)
			forward()
		})
		return http.StatusGatewayTimeout
	case bindFaultSlow:
		time.Sleep(1500 * time.Millisecond)
		return forward()
	default:
		return forward()
	}
}

// newBurstPods returns pods that request more than the cluster's capacity, so that they compete for every card.
// One pod in ten requests a MIG instance.
func newBurstPods() []*corev1.Pod {
	random := rand.New(rand.NewPCG(3, 4))
	migLimits := []string{"mig-1g.10gb=1", "mig-1g.10gb=1", "mig-2g.20gb=1", "mig-3g.40gb=1"}
	var pods []*corev1.Pod
	for i := range burstPodCount {
		name := fmt.Sprint("p", i)
		pod := NewPod(name, fmt.Sprintf("vram=%dGi", 3+random.IntN(2)), WithCardSelector("berth.sh/mig=false"))
		if i%10 == 0 {
			pod = NewPod(name, migLimits[random.IntN(len(migLimits))])
		}
		pods = append(pods, pod)
	}
	return pods
}

// checkSharedCardsAreFull returns an error unless every bound pod runs with a grant, and no shared card has enough
// free VRAM for a pending pod. It also returns the number of bound pods.
func checkSharedCardsAreFull(pods []corev1.Pod) (int, error) {
	boundCount := 0
	smallestPendingRequest := size.Max
	budgetedByCard := map[string]size.Bytes{}
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			if vram := pod.Spec.Containers[0].Resources.Limits["berth.sh/vram"]; !vram.IsZero() {
				smallestPendingRequest = min(smallestPendingRequest, size.FromQuantity(&vram))
			}
			continue
		}
		record, err := grant.ParseRecord(pod.UID, pod.Annotations)
		if err != nil {
			return 0, fmt.Errorf("reading the grant of bound pod %s: %w", pod.Name, err)
		}
		if pod.Status.Phase != corev1.PodRunning {
			return 0, fmt.Errorf("bound pod %s is %s, expected Running", pod.Name, pod.Status.Phase)
		}
		boundCount++
		if g := record.Grants[0]; !g.IsMIG() {
			budgetedByCard[g.Card] += g.VRAM
		}
	}
	for cardName, budgeted := range budgetedByCard {
		if free := burstCardCapacity - budgeted; free >= smallestPendingRequest {
			return 0, fmt.Errorf("card %s has %s free while a pod of %s is pending",
				cardName, free, smallestPendingRequest)
		}
	}
	return boundCount, CheckValue("count of shared cards in use", len(budgetedByCard), burstSharedCardCount)
}

func TestBurstLeaksNoCapacityUnderBindFaultsAndSchedulerCrash(t *testing.T) {
	fleetYAML := fmt.Sprintf(`
nodes:
- {name: shared, count: %d, cards: [{model: lab, count: 4, vram: 82176Mi}]}
- {name: dgx, cards: [{model: h100-80gb, count: %d, mig: true}]}
`, burstSharedCardCount/4, burstMIGCardCount)
	c := harness.StartCluster(t, fleetYAML, harness.WithoutScheduler).StartAudit()
	injector := &bindFaultInjector{
		crashPoint:  make(chan struct{}),
		random:      rand.New(rand.NewPCG(1, 2)),
		faultCounts: map[bindFault]int{},
	}
	proxyConfig := c.StartBindProxy(injector.interceptBind)
	defer injector.delayedRequests.Wait()

	c.CreatePods(newBurstPods()...)
	configFlag := writeSchedulerConfig(c, "bindTimeout: 1s")
	firstScheduler := c.StartScheduler(proxyConfig, configFlag)
	<-injector.crashPoint
	firstScheduler.Kill()
	boundCountAtCrash := burstPodCount - len(listUnboundPods(c))
	c.StartScheduler(proxyConfig, configFlag)

	// Leaked capacity would leave a pod pending while a card has free VRAM for it.
	var boundCount int
	c.WaitUntil(func() error {
		var err error
		boundCount, err = checkSharedCardsAreFull(c.ListPods())
		return err
	})
	faultCounts := injector.getFaultCounts()
	t.Logf("%d of %d pods bound, %d before the crash; bind faults: %v",
		boundCount, burstPodCount, boundCountAtCrash, faultCounts)
	if boundCountAtCrash == 0 || boundCountAtCrash >= boundCount {
		t.Error("expected binds both before and after the crash")
	}
	if len(faultCounts) < bindFaultKindCount {
		t.Error("expected every kind of bind fault to occur")
	}

	// Leaked capacity would also keep the same scheduler from granting every empty card exclusively.
	c.DeleteAllPods()
	for i := range burstSharedCardCount + burstMIGCardCount {
		c.CreatePods(NewPod(fmt.Sprint("whole-", i), "gpu=1"))
	}
	for i := range burstSharedCardCount + burstMIGCardCount {
		c.WaitForRunning(fmt.Sprint("whole-", i))
	}
}
