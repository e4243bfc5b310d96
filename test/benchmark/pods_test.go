package benchmark

import (
	"fmt"
	"math/rand/v2"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	// backlogNamespace has the pods whose scheduling a run measures.
	backlogNamespace = metav1.NamespaceDefault
	// unschedulableNamespace has the pods that fit on no node.
	unschedulableNamespace = "waiting"
	// tenantNamespace has the pods that are bound before a run starts.
	tenantNamespace = "tenants"
)

// gpuRequest is a VRAM budget such as "8Gi", or a MIG profile such as "1g.10gb". For a pod with several containers, it
// has one of those for each container, separated by spaces.
type gpuRequest string

func (r gpuRequest) isMIGProfile() bool {
	return strings.Contains(string(r), "g.")
}

func sampleBudgets(count int) []gpuRequest {
	return sampleRequests([]gpuRequest{"2Gi", "4Gi", "8Gi", "12Gi", "20Gi", "40Gi"}, count)
}

func sampleMIGProfiles(count int) []gpuRequest {
	return sampleRequests([]gpuRequest{"1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"}, count)
}

// sampleRequests returns count random elements of choices. The seed is fixed.
func sampleRequests(choices []gpuRequest, count int) []gpuRequest {
	random := rand.New(rand.NewPCG(1, 1))
	requests := make([]gpuRequest, count)
	for i := range requests {
		requests[i] = choices[random.IntN(len(choices))]
	}
	return requests
}

// newDeclaredPod returns a pod without the API server's defaults. Only its first container requests CPU and memory.
func newDeclaredPod(requested gpuRequest, formatLimits limitsFormatter) *corev1.Pod {
	containerRequests := strings.Fields(string(requested))
	var otherContainers []PodOption
	for i, containerRequest := range containerRequests[1:] {
		otherContainers = append(otherContainers, WithContainer(fmt.Sprint("other-", i), formatLimits(gpuRequest(containerRequest))))
	}
	return NewPod("template", "cpu=500m memory=1Gi "+formatLimits(gpuRequest(containerRequests[0])), otherContainers...)
}

// newPods returns a pod for each request, with the API server's defaults. It does not store them.
func (e *testEnv) newPods(namespace string, requests []gpuRequest, formatLimits limitsFormatter) []*corev1.Pod {
	// The defaults take one API request for each container count, instead of one for each pod.
	templatesByContainerCount := map[int]*corev1.Pod{}
	pods := make([]*corev1.Pod, len(requests))
	for i, requested := range requests {
		declared := newDeclaredPod(requested, formatLimits)
		containers := declared.Spec.Containers
		template := templatesByContainerCount[len(containers)]
		if template == nil {
			template = declared.DeepCopy()
			template.UID = ""
			e.applyServerDefaults(template)
			templatesByContainerCount[len(containers)] = template
		}
		pod := template.DeepCopy()
		for containerIndex := range containers {
			pod.Spec.Containers[containerIndex].Resources = containers[containerIndex].Resources
		}
		pod.Namespace = namespace
		pod.Name = fmt.Sprintf("pod-%06d", i)
		pod.UID = uuid.NewUUID()
		pods[i] = pod
	}
	return pods
}

// storeTenants stores preemptible pods, about 20 for each node, that use 90% of the VRAM, and returns them. It fills
// the cards and then removes pods at random, so that the free VRAM is fragmented. Each pod requests its VRAM both from
// Berth and as an extended resource, so that the cluster is equally full for every scheduler.
func (e *testEnv) storeTenants() []*corev1.Pod {
	formatBothLimits := func(requested gpuRequest) string {
		return formatBerthLimits(requested) + " " + formatExtendedResourceLimits(requested)
	}
	requests := sampleRequests([]gpuRequest{"19Gi", "20Gi", "20Gi", "30Gi", "39Gi", "40Gi"}, 25*len(e.nodes))
	cluster := simulate.NewCluster(simulate.NewObjectsFromFleet(e.nodes))
	var tenants []*corev1.Pod
	var budgeted size.Bytes
	for _, pod := range e.newPods(tenantNamespace, requests, formatBothLimits) {
		MarkPreemptible(pod)
		podRequest, err := request.Parse(pod)
		e.RequireNoError(err)
		allocation := cluster.SchedulePod(pod, podRequest)
		if allocation == nil {
			continue
		}
		pod.Status.Phase = corev1.PodRunning
		tenants = append(tenants, BindPod(e.T(), pod, allocation.NodeName, allocation.Record))
		budgeted += allocation.Grants[0].VRAM
	}

	rand.New(rand.NewPCG(2, 2)).Shuffle(len(tenants), func(i, j int) {
		tenants[i], tenants[j] = tenants[j], tenants[i]
	})
	capacity := size.Bytes(len(e.nodes)) * cardsPerNode * h100BudgetMi * size.Mi
	for budgeted > capacity*9/10 {
		budget := tenants[0].Spec.Containers[0].Resources.Limits[extendedVRAMResource]
		budgeted -= size.FromQuantity(&budget)
		tenants = tenants[1:]
	}

	e.T().Logf("%d tenants", len(tenants))
	e.CreateObject(&corev1.Namespace{Name: tenantNamespace})
	e.storeObjects(podKeyPrefix, tenants)
	return tenants
}
