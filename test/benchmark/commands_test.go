package benchmark

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/workload"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	workingSetKeyPrefix = "/registry/berth.sh/workingsets/"
	// tenantsPerWorkingSet stands for the replica count of a workload.
	tenantsPerWorkingSet = 10
	historyDayCount      = 14
)

// benchmarkCommands measures the duration of each kubectl command, in a cluster that has the pending pod pendingPodName.
func benchmarkCommands(b *testing.B, env *testEnv, pendingPodName string) {
	manifestPath := env.WriteTempFile(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  replicas: 100
  template: {spec: {containers: [{name: llm, resources: {limits: {berth.sh/vram: 8Gi}}}]}}`)
	commands := []struct {
		unit string
		args string
		// expectedText shows that the command did its work. doctor fails, because no scheduler or controller is running.
		expectedText string
	}{
		{unit: "cards-s", args: "cards", expectedText: "more nodes not shown"},
		{unit: "cards-one-node-s", args: "cards n-7", expectedText: "pod-"},
		{unit: "explain-s", args: "explain " + pendingPodName, expectedText: "fits no card"},
		{unit: "plan-s", args: "plan -f " + manifestPath, expectedText: "deployment/llm"},
		{unit: "top-s", args: "top -A", expectedText: "Total:"},
		{unit: "top-one-node-s", args: "top -A n-7", expectedText: "Total:"},
		{unit: "recommend-s", args: "recommend -A", expectedText: "pod-"},
		{unit: "usage-s", args: "usage", expectedText: "WASTED"},
		{unit: "doctor-s", args: "doctor", expectedText: "are Ready"},
	}
	for _, command := range commands {
		b.ReportMetric(measureKubectl(env, "berth "+command.args, command.expectedText), command.unit)
	}
}

// measureKubectl returns the median duration of a command in seconds. Its output must contain expectedText.
func measureKubectl(env *testEnv, args, expectedText string) float64 {
	var seconds []float64
	for range *roundCount {
		startTime := time.Now()
		output, _ := env.TryKubectl(strings.Fields(args)...)
		seconds = append(seconds, time.Since(startTime).Seconds())
		env.RequireContains(output, expectedText)
	}
	return computeMedian(seconds)
}

// storeUsage stores what the agents and the controller report if each of tenants uses half of its budget.
func (e *testEnv) storeUsage(tenants []*corev1.Pod) {
	cardsByName := map[string]*v1alpha1.GPUCard{}
	for _, card := range e.ListCards() {
		cardsByName[card.Name] = &card
	}
	var workingSets []*v1alpha1.WorkingSet
	for index, pod := range tenants {
		record, err := grant.ParseRecord(pod.UID, pod.Annotations)
		e.RequireNoError(err)
		granted := record.Grants[0]
		budget := granted.VRAM.Quantity()
		card := ReportUsage(cardsByName[granted.Card], pod, granted.Container, (granted.VRAM / 2).ExactString())
		card.Status.Tenants = append(card.Status.Tenants, v1alpha1.Tenant{
			Namespace:   pod.Namespace,
			Name:        pod.Name,
			UID:         pod.UID,
			Budget:      budget,
			Preemptible: true,
			Containers:  []v1alpha1.ContainerBudget{{Name: granted.Container, VRAM: budget}},
		})
		cardsByName[granted.Card] = card
		if index%tenantsPerWorkingSet == 0 {
			workingSets = append(workingSets, newWorkingSet(pod, granted.Container, budget, (granted.VRAM/2).Quantity()))
		}
	}
	e.storeObjects(cardKeyPrefix, slices.Collect(maps.Values(cardsByName)))
	e.storeObjects(workingSetKeyPrefix, workingSets)
}

// newWorkingSet returns the WorkingSet of a container that has had the same peak for historyDayCount days.
func newWorkingSet(pod *corev1.Pod, containerName string, limit, peak resource.Quantity) *v1alpha1.WorkingSet {
	since := time.Now().AddDate(0, 0, -historyDayCount)
	history := v1alpha1.History{Program: "benchmark", Since: metav1.NewTime(since)}
	for dayIndex := range historyDayCount {
		history.Days = append(history.Days, v1alpha1.DailyPeak{Date: since.AddDate(0, 0, dayIndex+1).Format(time.DateOnly), Peak: peak})
	}
	return &v1alpha1.WorkingSet{
		Namespace: pod.Namespace,
		Name:      workload.GetWorkingSetName(pod, containerName),
		Spec: v1alpha1.WorkingSetSpec{
			Workload:  v1alpha1.WorkloadReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name},
			Container: containerName,
		},
		Status: v1alpha1.WorkingSetStatus{Recommended: &peak, Peak: peak, Limit: &limit, Replicas: 1, History: history},
	}
}
