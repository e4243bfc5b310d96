package view

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// WorkloadExplanation says why a workload has no pod.
type WorkloadExplanation struct {
	// Workload is the KIND/NAME that was asked for.
	Workload string `json:"workload"`
	// Reason is NotAdmitted or FailedCreate.
	Reason ReasonCode `json:"reason"`
	// Message has what Kueue or the workload's controller reported.
	Message string `json:"message"`
}

// explainWorkloadWithoutPods looks for Kueue's or the controller's account of why name has no pod. If there is none, it
// returns an error.
func (r *Reader) explainWorkloadWithoutPods(ctx context.Context, namespace, name string) (WorkloadExplanation, error) {
	kind, objectName, hasKind := parseObjectName(name)
	if !hasKind || normalizeKind(kind) == "pod" {
		return WorkloadExplanation{}, fmt.Errorf("pod %q not found in namespace %s; write a workload as KIND/NAME", name, namespace)
	}
	unqualifiedName := kind + "/" + objectName
	isNamedOwner := func(owner metav1.OwnerReference) bool {
		return matchesReference(v1alpha1.WorkloadReference{Kind: owner.Kind, Name: owner.Name}, unqualifiedName)
	}
	workloads, err := r.listPendingWorkloads(ctx, namespace)
	if err != nil {
		return WorkloadExplanation{}, err
	}
	for index := range workloads {
		if queued := &workloads[index]; slices.ContainsFunc(queued.OwnerReferences, isNamedOwner) {
			return WorkloadExplanation{Workload: name, Reason: ReasonNotAdmitted, Message: describePendingAdmission(queued)}, nil
		}
	}
	message, err := r.describeFailedCreate(ctx, namespace, unqualifiedName)
	if err != nil && !apierrors.IsForbidden(err) {
		return WorkloadExplanation{}, err
	}
	if message != "" {
		return WorkloadExplanation{Workload: name, Reason: ReasonFailedCreate, Message: message}, nil
	}
	return WorkloadExplanation{}, fmt.Errorf("no pod in namespace %s belongs to %s", namespace, name)
}

// describeGatedPod says what the Workload of a pod that Kueue manages directly waits for, or returns "".
func (e *podExplainer) describeGatedPod(ctx context.Context, pod *corev1.Pod) (string, error) {
	if len(pod.Spec.SchedulingGates) == 0 {
		return "", nil
	}
	index, isCached := e.pendingWorkloadsByNamespace[pod.Namespace]
	if !isCached {
		workloads, err := e.reader.listPendingWorkloads(ctx, pod.Namespace)
		if err != nil {
			return "", err
		}
		index = kueueworkload.NewPodIndex(workloads)
		e.pendingWorkloadsByNamespace[pod.Namespace] = index
	}
	queued := index.FindWorkload(pod)
	if queued == nil {
		return "", nil
	}
	return describePendingAdmission(queued), nil
}

// listPendingWorkloads returns the Kueue Workloads of a namespace that are neither admitted nor finished. It returns none
// if the user may not list them.
func (r *Reader) listPendingWorkloads(ctx context.Context, namespace string) ([]kueue.Workload, error) {
	workloads, err := r.listKueueWorkloads(ctx, namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return slices.DeleteFunc(workloads, func(queued kueue.Workload) bool {
		conditions := queued.Status.Conditions
		return meta.IsStatusConditionTrue(conditions, kueue.WorkloadAdmitted) || meta.IsStatusConditionTrue(conditions, kueue.WorkloadFinished)
	}), nil
}

// describePendingAdmission says what a pending Workload waits for.
func describePendingAdmission(queued *kueue.Workload) string {
	return strings.Join(append([]string{"Kueue has not admitted Workload " + queued.Name}, listAdmissionMessages(queued)...), ": ")
}

// listAdmissionMessages returns the messages of a Workload's admission checks that are not ready, and of its quota.
func listAdmissionMessages(queued *kueue.Workload) []string {
	var messages []string
	for _, check := range queued.Status.AdmissionChecks {
		if check.State != kueue.CheckStateReady && check.Message != "" {
			messages = append(messages, check.Message)
		}
	}
	quota := meta.FindStatusCondition(queued.Status.Conditions, kueue.WorkloadQuotaReserved)
	if quota == nil || quota.Status == metav1.ConditionTrue {
		return messages
	}
	// After a check's Retry, Kueue's message only quotes that of the check.
	quotesCheck := slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(quota.Message, message) })
	if !quotesCheck {
		messages = append(messages, quota.Message)
	}
	return messages
}

// describeFailedCreate returns the latest error with which the named workload's controller failed to create a pod, or "".
func (r *Reader) describeFailedCreate(ctx context.Context, namespace, name string) (string, error) {
	client := r.clients.Kubernetes.CoreV1().Events(namespace)
	events, err := listMatching[corev1.Event](ctx, "events", client.List, fields.OneTermEqualSelector("reason", string(ReasonFailedCreate)))
	if err != nil {
		return "", err
	}
	var latest Event
	for index := range events {
		event := newEvent(&events[index])
		if concernsWorkload(events[index].InvolvedObject, name) && !event.LastSeenAt.Before(latest.LastSeenAt) {
			latest = event
		}
	}
	if latest.Message == "" {
		return "", nil
	}
	return "Its controller last reported: " + latest.Message, nil
}

// concernsWorkload reports whether subject is the named workload, or the ReplicaSet or Job that it creates pods through.
func concernsWorkload(subject corev1.ObjectReference, name string) bool {
	if matchesReference(v1alpha1.WorkloadReference{Kind: subject.Kind, Name: subject.Name}, name) {
		return true
	}
	ownerKind := map[string]string{"ReplicaSet": "Deployment", "Job": "CronJob"}[subject.Kind]
	ownerName, _, _ := strings.CutLast(subject.Name, "-")
	return matchesReference(v1alpha1.WorkloadReference{Kind: ownerKind, Name: ownerName}, name)
}
