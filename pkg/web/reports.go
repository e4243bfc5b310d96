package web

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/view"
)

const (
	// maxExplainedCards is the length of an explanation's list of single cards. The pages show its groups instead.
	maxExplainedCards = 1
	// maxExplainedPods is the number of pending pods whose cause a list shows. Each is evaluated against every card.
	maxExplainedPods = 20
)

// noKey is the key of a report of which there is only one.
type noKey struct{}

// scoped is a report on all namespaces or, if namespace is set, on the only one that the user may read.
type scoped[Report any] struct {
	namespace string
	report    Report
}

type fleetReport struct {
	nodes   []view.Node
	summary view.FleetSummary
	workers []view.Worker
}

type usageReports struct {
	byNamespace *view.UsageReport
	byWorkload  *view.UsageReport
}

// reports are the cached results of package view that pages are built from. Pages must not modify them.
type reports struct {
	reader  *view.Reader
	options Options

	fleet           *reportCache[noKey, fleetReport]
	usage           *reportCache[noKey, scoped[usageReports]]
	pendingPods     *reportCache[noKey, scoped[[]view.PendingPod]]
	pendingCauses   *reportCache[noKey, map[types.NamespacedName]string]
	recommendations *reportCache[string, []view.Recommendation]
	explanations    *reportCache[types.NamespacedName, *view.PodExplanation]
}

func newReports(reader *view.Reader, updates *updateNotifier, options Options) *reports {
	r := &reports{reader: reader, options: options}
	r.fleet = newReportCache(updates, r.readFleet)
	r.usage = newReportCache(updates, func(ctx context.Context, _ noKey) (scoped[usageReports], error) {
		return readWidestScope(ctx, options.Namespace, r.readUsage)
	})
	r.pendingPods = newReportCache(updates, func(ctx context.Context, _ noKey) (scoped[[]view.PendingPod], error) {
		return readWidestScope(ctx, options.Namespace, reader.ListPendingPods)
	})
	r.pendingCauses = newReportCache(updates, r.readPendingCauses)
	// The causes rebuild the whole allocation state, and should not delay the fleet's report by competing for the CPU.
	r.pendingCauses.pauseFactor = 3
	r.recommendations = newReportCache(updates, func(ctx context.Context, namespace string) ([]view.Recommendation, error) {
		return reader.ReadRecommendations(ctx, view.RecommendationQuery{Namespace: namespace})
	})
	r.explanations = newReportCache(updates, func(ctx context.Context, pod types.NamespacedName) (*view.PodExplanation, error) {
		return reader.ExplainPod(ctx, pod.Namespace, pod.Name, maxExplainedCards)
	})
	return r
}

// preload starts the watches while the user opens the browser. The pages report any error.
func (r *reports) preload(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { _, _ = r.getFleet(ctx) })
	group.Go(func() { _, _ = r.getPendingPods(ctx) })
	group.Wait()
}

func (r *reports) getFleet(ctx context.Context) (fleetReport, error) {
	return r.fleet.get(ctx, noKey{})
}

func (r *reports) getUsage(ctx context.Context) (scoped[usageReports], error) {
	return r.usage.get(ctx, noKey{})
}

func (r *reports) getPendingPods(ctx context.Context) (scoped[[]view.PendingPod], error) {
	return r.pendingPods.get(ctx, noKey{})
}

// readWidestScope calls read for all namespaces and, if that is forbidden, for fallbackNamespace.
func readWidestScope[Report any](
	ctx context.Context, fallbackNamespace string, read func(ctx context.Context, namespace string) (Report, error),
) (scoped[Report], error) {
	report, err := read(ctx, metav1.NamespaceAll)
	if !apierrors.IsForbidden(err) {
		return scoped[Report]{report: report}, err
	}
	report, err = read(ctx, fallbackNamespace)
	return scoped[Report]{namespace: fallbackNamespace, report: report}, err
}

func (r *reports) readFleet(ctx context.Context, _ noKey) (fleetReport, error) {
	var nodes []view.Node
	workers, err := r.reader.ReadWithWorkers(ctx, view.CardQuery{}, metav1.NamespaceAll, func(query view.CardQuery) (err error) {
		nodes, err = r.reader.ReadCards(ctx, query)
		return err
	})
	if err != nil {
		return fleetReport{}, err
	}
	return fleetReport{nodes: nodes, summary: view.SummarizeCards(nodes), workers: workers}, nil
}

func (r *reports) readUsage(ctx context.Context, namespace string) (usageReports, error) {
	objects, err := r.reader.ReadUsageObjects(ctx, namespace)
	if err != nil {
		return usageReports{}, err
	}
	snapshot := view.NewUsageSnapshot(objects)
	now := r.options.Clock.Now()
	return usageReports{
		byNamespace: snapshot.BuildReport(view.UsageGrouping{By: view.ByNamespace}, now),
		byWorkload:  snapshot.BuildReport(view.UsageGrouping{By: view.ByWorkload}, now),
	}, nil
}

// readPendingCauses returns the cause of each of the pods that have been pending the longest.
func (r *reports) readPendingCauses(ctx context.Context, _ noKey) (map[types.NamespacedName]string, error) {
	pending, err := readWidestScope(ctx, r.options.Namespace, r.reader.ListPendingPods)
	if err != nil {
		return nil, err
	}
	explanations, err := r.reader.ExplainPendingPods(ctx, pending.report[:min(len(pending.report), maxExplainedPods)], maxExplainedCards)
	causes := map[types.NamespacedName]string{}
	for _, explanation := range explanations {
		causes[types.NamespacedName{Namespace: explanation.Namespace, Name: explanation.Name}] = explanation.Message
	}
	return causes, err
}
