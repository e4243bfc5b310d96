package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/view"
)

// pendingPodList is some of the pending pods, oldest first.
type pendingPodList struct {
	Rows       []pendingPodRow
	TotalCount int
}

type pendingPodRow struct {
	view.PendingPod
	// Cause is the first sentence of the pod's explanation or, if that has not been computed, the scheduler's status.
	Cause string
}

type pendingPodsContent struct {
	Location   location
	Pods       pendingPodList
	Pagination pagination
}

func (s *Server) buildPendingPodsPage(ctx context.Context, request *http.Request) (page, error) {
	pending, err := s.reports.getPendingPods(ctx)
	if err != nil {
		return page{}, err
	}
	current := newLocation(request.URL)
	matches := filterPendingPods(pending.report, "", parseSearchTerms(current.Get(searchParameter)))
	shownPods, pages := paginate(matches, current, maxExplainedPods)
	content := pendingPodsContent{
		Location:   current,
		Pods:       pendingPodList{Rows: s.addPendingCauses(ctx, shownPods), TotalCount: len(pending.report)},
		Pagination: pages,
	}
	return page{Template: "pendingPods", Title: "Waiting pods", Section: sectionPending, Content: content}, nil
}

// readPendingPodPanel returns the first few pending pods of a namespace, or of all if namespace is empty.
func (s *Server) readPendingPodPanel(ctx context.Context, namespace string) (pendingPodList, error) {
	pending, err := s.reports.getPendingPods(ctx)
	if err != nil {
		return pendingPodList{}, err
	}
	matches := filterPendingPods(pending.report, namespace, nil)
	rows := s.addPendingCauses(ctx, matches[:min(len(matches), maxPanelItems)])
	return pendingPodList{Rows: rows, TotalCount: len(matches)}, nil
}

func filterPendingPods(pods []view.PendingPod, namespace string, search searchTerms) []view.PendingPod {
	var matches []view.PendingPod
	for _, pod := range pods {
		if (namespace == "" || pod.Namespace == namespace) && search.matches(pod.Namespace+"/"+pod.Name) {
			matches = append(matches, pod)
		}
	}
	return matches
}

func (s *Server) addPendingCauses(ctx context.Context, pods []view.PendingPod) []pendingPodRow {
	if len(pods) == 0 {
		return nil
	}
	// A list does not wait long for the causes, and does not fail without them. The pod's own page shows any error.
	ctx, cancel := context.WithTimeout(ctx, maxBlockingDuration)
	defer cancel()
	causes, _ := s.reports.pendingCauses.get(ctx, noKey{})
	var rows []pendingPodRow
	for _, pod := range pods {
		cause := causes[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}]
		rows = append(rows, pendingPodRow{PendingPod: pod, Cause: cmp.Or(cause, pod.SchedulerStatus)})
	}
	return rows
}

type podContent struct {
	*view.PodExplanation
	// CanReadCards is false if links to cards would be forbidden.
	CanReadCards bool
}

// IsWaiting reports whether the pod has yet to be bound.
func (c podContent) IsWaiting() bool {
	return c.NodeName == "" && c.State != view.PodFinished
}

// ListNotes returns the sentences about the pod as a whole, apart from its cause.
func (c podContent) ListNotes() []string {
	notes := slices.Clone(c.Notes)
	if c.SchedulerStatus != "" && c.SchedulerStatus != c.Message {
		notes = append(notes, c.SchedulerStatus)
	}
	for _, note := range c.SizingNotes {
		notes = append(notes, "Once the pod is scheduled: "+note)
	}
	for _, createError := range c.CreateErrors {
		notes = append(notes, fmt.Sprintf("Container %q has not been created yet: %s", createError.Container, createError.Message))
	}
	if c.Resize != nil {
		notes = append(notes, c.Resize.Reason+": "+c.Resize.Message)
	}
	if c.HasUnmodeledConstraints {
		notes = append(notes, view.UnmodeledConstraintsMessage)
	}
	if c.State == view.PodPendingClusterForbidden {
		notes = append(notes, view.ClusterForbiddenMessage)
	}
	return notes
}

func (s *Server) buildPodPage(ctx context.Context, request *http.Request) (page, error) {
	podName := types.NamespacedName{Namespace: request.PathValue("namespace"), Name: request.PathValue("name")}
	// This read comes first, so that the watch of all pods exists and no second one is started for the namespace.
	pending, err := s.reports.getPendingPods(ctx)
	if err != nil {
		return page{}, err
	}
	if pending.namespace != "" && podName.Namespace != pending.namespace {
		return page{}, newNamespaceForbiddenError(podName.Namespace, pending.namespace)
	}
	explanation, err := s.reports.explanations.get(ctx, podName)
	if apierrors.IsNotFound(err) && !isListError(err) {
		return page{}, newNotFoundError("The pod %s", podName)
	}
	if err != nil {
		return page{}, err
	}
	content := podContent{PodExplanation: explanation, CanReadCards: pending.namespace == ""}
	result := page{Template: "pod", Title: podName.Name, Section: sectionUsage, Content: content}
	if content.IsWaiting() {
		result.Section = sectionPending
	}
	return result, nil
}

// isListError reports whether the API error err concerns a whole resource, such as one whose CRD is missing.
func isListError(err error) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	return isStatus && (status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == "")
}
