package chaos

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// writeHistory describes, by round, each write to a pod of the round or to a placeholder for one. It shows why a rare
// violation occurred, which the logs of a long run no longer do.
type writeHistory map[string][]string

// addWrite adds a write to pod, if the pod belongs to a round. operation is "write" or "deletion".
func (h writeHistory) addWrite(operation string, pod *corev1.Pod) {
	round := pod.Labels[roundLabel]
	if reservedFor := pod.Annotations["placeholder.berth.sh/reserved-for"]; reservedFor != "" {
		round = h.findRound(reservedFor)
	}
	if round == "" {
		return
	}
	description := fmt.Sprintf("%s %s of %s: node %q, nominated node %q, terminating %t", time.Now().Format(time.StampMilli),
		operation, pod.Name, pod.Spec.NodeName, pod.Status.NominatedNodeName, pod.DeletionTimestamp != nil)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			description += fmt.Sprintf(", message %q", condition.Message)
		}
	}
	h[round] = append(h[round], description)
}

// findRound returns the round of the object that a placeholder names in reservedFor, or an empty string.
func (h writeHistory) findRound(reservedFor string) string {
	for round := range h {
		if strings.Contains(reservedFor, "/"+round+"-") {
			return round
		}
	}
	return ""
}
