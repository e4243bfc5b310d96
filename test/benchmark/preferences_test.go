package benchmark

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	zoneCount = 3
	// replicaCount is the number of consecutive pods of a backlog that form one workload.
	replicaCount = 100
)

// BenchmarkPreferences gives the same pods with node affinity or topology spread to Berth and to kube-scheduler, on nodes
// of eight H100s. The case "plain" is the reference for the CPU time of the others.
func BenchmarkPreferences(b *testing.B) {
	for _, nodeCount := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodeCount), func(b *testing.B) {
			env := startH100Env(b, nodeCount, false)
			backlog := sampleBudgets(1500)
			compare := func(name string, addConstraints func(*corev1.Pod, int)) {
				load := benchmarkCase{backlog: backlog, addConstraints: addConstraints}
				env.compareSchedulers(b, name, load, newBerthScheduler(), newExtendedResourceScheduler())
			}
			compare("plain", nil)
			compare("prefer-node", env.preferOneNode)
			compare("prefer-zone", preferOneZone)
			compare("prefer-spread", spreadReplicas(corev1.ScheduleAnyway, corev1.LabelTopologyZone, corev1.LabelHostname))
			compare("require-spread", spreadReplicas(corev1.DoNotSchedule, corev1.LabelTopologyZone))
		})
	}
}

// formatZone returns the zone of the node or workload at index.
func formatZone(index int) string {
	return fmt.Sprint("zone-", index%zoneCount)
}

// preferOneNode makes each pod prefer another node than the pod before it.
func (e *testEnv) preferOneNode(pod *corev1.Pod, index int) {
	preferNodeLabel(pod, corev1.LabelHostname, e.nodes[index%len(e.nodes)].Name)
}

// preferOneZone makes the pods of each workload prefer one zone.
func preferOneZone(pod *corev1.Pod, index int) {
	preferNodeLabel(pod, corev1.LabelTopologyZone, formatZone(index/replicaCount))
}

func preferNodeLabel(pod *corev1.Pod, key, value string) {
	requirement := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
	term := corev1.PreferredSchedulingTerm{
		Weight:     1,
		Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}},
	}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{term},
	}}
}

// spreadReplicas returns a function that spreads the pods of each workload over each of topologyKeys.
func spreadReplicas(action corev1.UnsatisfiableConstraintAction, topologyKeys ...string) func(*corev1.Pod, int) {
	return func(pod *corev1.Pod, index int) {
		pod.Labels = map[string]string{"app": fmt.Sprint("app-", index/replicaCount)}
		for _, topologyKey := range topologyKeys {
			pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
				MaxSkew:           1,
				TopologyKey:       topologyKey,
				WhenUnsatisfiable: action,
				LabelSelector:     &metav1.LabelSelector{MatchLabels: pod.Labels},
			})
		}
	}
}
