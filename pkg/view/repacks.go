package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/pdb"
)

// RepackQuery selects the pending pods to plan repacks for.
type RepackQuery struct {
	// Namespace is empty for all namespaces.
	Namespace string
	// PodNames is empty for all pods that wait for a card.
	PodNames []string
	// Selector applies to the labels of the pending pods. If it is nil, all labels match.
	Selector labels.Selector
	// MaxRestarts is the maximum number of pods to restart for one pending pod.
	MaxRestarts int
}

// pendingPod is a pod that waits for a card, with its parsed request.
type pendingPod struct {
	pod     *corev1.Pod
	request *request.Request
}

// PlanRepacks returns one plan for each selected pod, in the order of the scheduling queue. Each plan assumes that the
// earlier ones have been applied. A plan with no moves has the reason instead.
func (r *Reader) PlanRepacks(ctx context.Context, query RepackQuery) ([]simulate.RepackPlan, error) {
	objects, err := r.ReadSchedulingObjects(ctx)
	if err != nil {
		return nil, err
	}
	pendingPods, err := query.selectPendingPods(objects.Pods)
	if err != nil {
		return nil, err
	}
	plans := make([]simulate.RepackPlan, 0, len(pendingPods))
	if len(pendingPods) == 0 {
		return plans, nil
	}

	pdbs, err := r.listPDBs(ctx)
	if err != nil {
		return nil, err
	}
	repacker := simulate.NewRepacker(objects, pdbs, query.MaxRestarts)
	repacker.NonRestartableOwners, err = r.listNonRestartableJobs(ctx)
	if err != nil {
		return nil, err
	}
	repacker.Claims = map[types.UID][]explain.Claim{}
	for _, pending := range pendingPods {
		repacker.Claims[pending.pod.UID], err = r.readClaims(ctx, pending.pod)
		if err != nil {
			return nil, err
		}
		plans = append(plans, repacker.PlanRepack(pending.pod, pending.request))
	}
	return plans, nil
}

// selectPendingPods returns the selected pods that wait for a card: by descending priority, then oldest first.
func (q RepackQuery) selectPendingPods(pods []corev1.Pod) ([]pendingPod, error) {
	var selected []pendingPod
	selectedNames := sets.New[string]()
	for index := range pods {
		pod := &pods[index]
		if !q.matchesPod(pod) || !isInSchedulingQueue(pod) {
			continue
		}
		// No repack helps a pod whose request is invalid.
		if podRequest, err := request.Parse(pod); err == nil && podRequest != nil {
			selected = append(selected, pendingPod{pod: pod, request: podRequest})
			selectedNames.Insert(pod.Name)
		}
	}
	for _, name := range q.PodNames {
		if !selectedNames.Has(name) {
			return nil, fmt.Errorf("no pod %q is waiting for a card; kubectl berth explain shows the state of a pod", name)
		}
	}
	slices.SortStableFunc(selected, func(a, b pendingPod) int {
		return cmp.Or(
			cmp.Compare(schedulinghelpers.PodPriority(b.pod), schedulinghelpers.PodPriority(a.pod)),
			a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time),
		)
	})
	return selected, nil
}

func (q RepackQuery) matchesPod(pod *corev1.Pod) bool {
	if q.Namespace != metav1.NamespaceAll && pod.Namespace != q.Namespace {
		return false
	}
	if q.Selector != nil && !q.Selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	return len(q.PodNames) == 0 || slices.Contains(q.PodNames, pod.Name)
}

// isInSchedulingQueue reports whether a scheduler that can grant cards is trying to schedule the pod.
func isInSchedulingQueue(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" &&
		pod.DeletionTimestamp == nil &&
		len(pod.Spec.SchedulingGates) == 0 &&
		pod.Spec.SchedulerName != corev1.DefaultSchedulerName
}

func (r *Reader) listPDBs(ctx context.Context) ([]*policyv1.PodDisruptionBudget, error) {
	client := r.clients.Kubernetes.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll)
	return listPages[policyv1.PodDisruptionBudget](ctx, "poddisruptionbudgets", client.List, fields.Everything())
}

// listNonRestartableJobs returns the UIDs of the Jobs that would not replace an evicted pod.
func (r *Reader) listNonRestartableJobs(ctx context.Context) (sets.Set[types.UID], error) {
	jobs, err := listAll[batchv1.Job](ctx, "jobs", r.clients.Kubernetes.BatchV1().Jobs(metav1.NamespaceAll).List)
	if err != nil {
		return nil, err
	}
	uids := sets.New[types.UID]()
	for index := range jobs {
		if !pdb.CanJobSurviveEviction(&jobs[index]) {
			uids.Insert(jobs[index].UID)
		}
	}
	return uids, nil
}
