package explain_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	pendingPodName = "pending"
	// cardNameLabel lets a GPUPolicy select one card.
	cardNameLabel = "test/card"
)

// clusterFamily is a set of cards and a set of requests of similar size, so that small shortfalls are common.
type clusterFamily struct {
	nodeCards []string
	limits    []string
	// deadlineOdds is n if one in n pods is deadline-bound.
	deadlineOdds int
	// interconnect, if it is set, is required by the pending pod.
	interconnect string
}

func listClusterFamilies() []clusterFamily {
	shared := clusterFamily{
		nodeCards: []string{"arc-b580", "{model: arc-b580, count: 2}", "{model: rtx-4090, count: 3}", "arc-a770, rtx-4090"},
		limits: []string{
			"vram=2Gi", "vram=5Gi", "vram=9Gi", "vram=20Gi", "vram=30Gi", "vram=12Gi cards=2",
			"gpu=1", "gpu=2", "vram=2Gi sm=8", "mig-1g.10gb=1",
		},
		deadlineOdds: 8,
	}
	partitioned := clusterFamily{
		nodeCards: []string{migH100, "{model: a30, mig: true, count: 2}", migH100 + ", rtx-4090"},
		limits: []string{
			"mig-1g.10gb=1", "mig-1g.10gb.me=1", "mig-2g.20gb=2", "mig-3g.40gb=1", "mig-1g.6gb=1", "mig-5g.50gb=1",
			"vram=10Gi", "vram=40Gi", "gpu=1",
		},
		deadlineOdds: 8,
	}
	unified := clusterFamily{
		nodeCards: []string{"orin-nano", "orin-agx"},
		limits: []string{
			"vram=1Gi memory=1Gi sm=4 watts=3", "vram=1Gi memory=2Gi sm=4 watts=9",
			"vram=2Gi memory=2Gi sm=6", "vram=1Gi memory=1Gi sm=12",
			"vram=3Gi memory=3Gi", "vram=3Gi", "vram=9Gi", "gpu=1", "mig-1g.10gb=1",
		},
		deadlineOdds: 2,
	}
	burstable := clusterFamily{
		nodeCards: []string{"arc-b580", "{model: arc-b580, count: 2}", "rtx-4090", migH100 + ", arc-b580", "orin-nano"},
		limits: []string{
			"vram=11Gi vram-min=1Gi", "vram=11Gi vram-min=4Gi", "vram=20Gi vram-min=2Gi", "vram=30Gi vram-min=14Gi",
			"vram=20Gi vram-min=6Gi cards=2", "vram=4Gi vram-min=1Gi memory=2Gi", "vram=8Gi vram-min=2Gi sm=8",
			"vram=3Gi", "vram=8Gi", "vram=6Gi vram-min=6Gi",
		},
		deadlineOdds: 16,
	}
	linked := clusterFamily{
		nodeCards:    []string{"{model: a30, count: 4, linkGroupSize: 2}", "{model: a30, count: 3, linkGroupSize: 3}, a30"},
		limits:       []string{"vram=15Gi", "gpu=1", "gpu=2", "gpu=3", "vram=30Gi cards=2"},
		deadlineOdds: 16,
		interconnect: "nvlink",
	}
	return []clusterFamily{shared, partitioned, unified, burstable, linked}
}

// drawChance returns true with a probability of about 1/odds. A smaller draw tends toward false, so that a failing
// case shrinks to a simple one.
func drawChance(t *rapid.T, odds int, label string) bool {
	// rapid favors small and boundary values. The remainder by a large prime is close to uniform.
	const prime = 7919
	uniform := rapid.Uint32().Draw(t, label) % prime
	return uniform%uint32(odds) == uint32(odds)-1
}

func drawPod(t *rapid.T, family clusterFamily, name string) *corev1.Pod {
	limits := rapid.SampledFrom(family.limits).Draw(t, "limits")
	if drawChance(t, 3, "requests CPU") {
		limits += fmt.Sprintf(" cpu=%d", rapid.IntRange(1, 9).Draw(t, "cpu"))
	}
	pod := fixture.NewPod(name, limits)
	if drawChance(t, 4, "has a second container") {
		roles := []func(name, limits string) fixture.PodOption{fixture.WithContainer, fixture.WithInitContainer, fixture.WithSidecar}
		addContainer := rapid.SampledFrom(roles).Draw(t, "role")
		addContainer("second", rapid.SampledFrom(family.limits).Draw(t, "second limits"))(pod)
		if drawChance(t, 2, "same card") {
			fixture.MarkSameCard(pod)
		}
	}
	if drawChance(t, family.deadlineOdds, "deadline-bound") {
		fixture.MarkDeadlineBound(pod)
	} else if drawChance(t, 8, "memory-bound") {
		fixture.MarkMemoryBound(pod)
	}
	return pod
}

func drawPendingPod(t *rapid.T, family clusterFamily) *corev1.Pod {
	pod := drawPod(t, family, pendingPodName)
	if drawChance(t, 12, "has two large containers on one card") {
		limits := rapid.SampledFrom([]string{"vram=9Gi", "vram=20Gi"}).Draw(t, "limits of each")
		pod = fixture.NewPod(pendingPodName, limits, fixture.WithContainer("second", limits), fixture.MarkSameCard)
	}
	if family.interconnect != "" {
		fixture.WithInterconnect(family.interconnect)(pod)
	}
	if drawChance(t, 8, "has a card selector") {
		selector := rapid.SampledFrom([]string{"berth.sh/vendor=nvidia", "berth.sh/node=n0-0"}).Draw(t, "card selector")
		fixture.WithCardSelector(selector)(pod)
	}
	if drawChance(t, 8, "has a node selector") {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "n0-0"}
	}
	if drawChance(t, 8, "has overhead") {
		pod.Spec.Overhead = corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("250m"),
			corev1.ResourceMemory: resource.MustParse("100Mi"),
		}
	}
	return pod
}

// drawCluster schedules random tenants on random nodes, and then randomizes the state of the cards and nodes.
func drawCluster(t *rapid.T, family clusterFamily) simulate.Objects {
	var nodes []string
	for index := range rapid.IntRange(1, 2).Draw(t, "node count") {
		cards := rapid.SampledFrom(family.nodeCards).Draw(t, "cards")
		nodes = append(nodes, fmt.Sprintf("{name: n%d, cpu: 8, memory: 8Gi, cards: [%s]}", index, cards))
	}
	objects := simulate.NewObjectsFromFleet(fixture.ParseFleet(t, "nodes: ["+strings.Join(nodes, ", ")+"]"))
	for index := range objects.Cards {
		drawCardSettings(t, &objects, &objects.Cards[index])
	}
	cluster := simulate.NewCluster(objects)
	for index := range rapid.IntRange(0, 8).Draw(t, "tenant count") {
		pod := drawPod(t, family, fmt.Sprint("tenant-", index))
		pod.Spec.Priority = new(rapid.Int32Range(-1, 1).Draw(t, "priority"))
		podRequest, err := request.Parse(pod)
		if err != nil {
			continue
		}
		allocation := cluster.SchedulePod(pod, podRequest)
		if allocation != nil {
			objects.Pods = append(objects.Pods, *fixture.BindPod(t, pod, allocation.NodeName, allocation.Record))
		}
	}
	for index := range objects.Cards {
		drawCardState(t, &objects.Cards[index])
		drawBorrowing(t, &objects.Cards[index], objects.Pods)
	}
	for index := range objects.Nodes {
		drawNodeState(t, &objects, &objects.Nodes[index])
	}
	if drawChance(t, 5, "has a quota") {
		hard := rapid.SampledFrom([]string{"4Gi", "15Gi", "30Gi", "60Gi"}).Draw(t, "quota")
		objects.ResourceQuotas = []corev1.ResourceQuota{newVRAMQuota(hard)}
	}
	return objects
}

// drawCardSettings gives the card a GPUPolicy of the same name, and may give it a foreign MIG instance.
func drawCardSettings(t *rapid.T, objects *simulate.Objects, card *v1alpha1.GPUCard) {
	card.Labels[cardNameLabel] = card.Name
	if card.Status.Hardware.Topology.LinkGroup != "" && drawChance(t, 2, "has a NUMA node") {
		card.Status.Hardware.Topology.NUMANode = new(int32(0))
	}
	policy := v1alpha1.GPUPolicy{Name: card.Name}
	policy.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{cardNameLabel: card.Name}}
	if drawChance(t, 8, "limits tenants") {
		policy.Spec.MaxTenants = new(int32(1))
	}
	if profiles := card.Status.Hardware.MIGProfiles; len(profiles) > 0 {
		if drawChance(t, 5, "has a catalog") {
			policy.Spec.MIGProfiles = []string{rapid.SampledFrom(profiles).Draw(t, "profile").Name}
		}
		if drawChance(t, 6, "has a foreign instance") {
			instance := v1alpha1.MIGInstance{Profile: profiles[0].Name, Start: 0, Size: profiles[0].MemorySlices}
			card.Status.ForeignInstances = []v1alpha1.ForeignInstance{{MIGInstance: instance, Taken: true}}
		}
	}
	objects.Policies = append(objects.Policies, policy)
}

func drawCardState(t *rapid.T, card *v1alpha1.GPUCard) {
	card.Spec.Unschedulable = drawChance(t, 10, "card is cordoned")
	if drawChance(t, 12, "card is not Ready") {
		setCondition(card, v1alpha1.ConditionReady, metav1.ConditionFalse, "DeviceFault")
	}
	if drawChance(t, 10, "clock is throttled") {
		setCondition(card, v1alpha1.ConditionClockStable, metav1.ConditionFalse, "Thermal")
	}
	if drawChance(t, 10, "has ungranted use") {
		card.Status.Usage = &v1alpha1.Usage{Ungranted: resource.MustParse("5Gi")}
	}
	if drawChance(t, 5, "power limit is unknown") {
		card.Status.Hardware.PowerCapWatts = 0
	} else if drawChance(t, 8, "was throttled") {
		card.Status.Power.SagWatts = card.Status.Hardware.PowerCapWatts / 2
	}
	if drawChance(t, 12, "excludes the workload") {
		card.Status.Shed = []v1alpha1.ExcludedWorkload{{Workload: workload.GetKey(fixture.NewPod(pendingPodName, ""))}}
	}
}

// drawBorrowing gives each burstable container on the card a usage up to its limit, and may give the card an old agent.
func drawBorrowing(t *rapid.T, card *v1alpha1.GPUCard, pods []corev1.Pod) {
	card.Status.SupportsResize = !drawChance(t, 8, "agent is old")
	for index := range pods {
		pod := &pods[index]
		record, err := grant.ParseRecord(pod.UID, pod.Annotations)
		fixture.RequireNoError(t, err)
		for _, granted := range record.ListGrantsOnCard(card.Name) {
			if granted.IsBurstable() {
				usedGiB := rapid.IntRange(0, int(granted.BurstLimit>>30)).Draw(t, "usage in GiB")
				*card = *fixture.ReportUsage(card, pod, granted.Container, fmt.Sprint(usedGiB, "Gi"))
			}
		}
	}
}

func setCondition(card *v1alpha1.GPUCard, conditionType string, status metav1.ConditionStatus, reason string) {
	meta.SetStatusCondition(&card.Status.Conditions, metav1.Condition{Type: conditionType, Status: status, Reason: reason})
}

func drawNodeState(t *rapid.T, objects *simulate.Objects, node *corev1.Node) {
	addTaint := func(key string, effect corev1.TaintEffect) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: effect})
	}
	if drawChance(t, 10, "node is cordoned") {
		node.Spec.Unschedulable = true
		addTaint(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule)
	}
	if drawChance(t, 10, "node is tainted") {
		addTaint("example.com/team", corev1.TaintEffectNoSchedule)
	}
	if drawChance(t, 12, "node is unreachable") {
		addTaint(corev1.TaintNodeUnreachable, corev1.TaintEffectNoSchedule)
		addTaint(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute)
	}
	if drawChance(t, 3, "has a non-GPU pod") {
		cpu := rapid.IntRange(0, 7).Draw(t, "cpu")
		memoryGiB := rapid.IntRange(0, 7).Draw(t, "memory")
		pod := fixture.NewPod("non-gpu-"+node.Name, fmt.Sprintf("cpu=%d memory=%dGi", cpu, memoryGiB))
		pod.Spec.NodeName = node.Name
		if drawChance(t, 2, "non-GPU pod is memory-bound") {
			fixture.MarkMemoryBound(pod)
		}
		objects.Pods = append(objects.Pods, *pod)
	}
}
