package view

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/view/cardchecks"
)

// checker adds the results of checks to a report.
type checker struct {
	reader *Reader
	report *diagnostics.Report
}

// RunDiagnostics checks the installation, the cards, the node autoscalers and the pending pods. Leases are compared with now.
// It returns an error only if the API server is unreachable. Any later read error is a result in the report.
func (r *Reader) RunDiagnostics(ctx context.Context, now time.Time) (*diagnostics.Report, error) {
	serverVersion, err := r.clients.Kubernetes.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("getting the API server's version: %w", err)
	}
	report := &diagnostics.Report{}
	checks := checker{reader: r, report: report}

	report.StartSection("Cluster")
	checks.checkKubernetesVersion(serverVersion.GitVersion)
	hasCRDs := checks.checkCRDs(ctx)
	if !hasCRDs {
		return report, nil
	}
	checks.checkAdmissionPolicies(ctx)
	checks.checkReservationPriorityClass(ctx)

	report.StartSection("Programs")
	checks.checkLeader(ctx, "scheduler", now)
	checks.checkLeader(ctx, "controller", now)

	checks.checkCardsAndAutoscalers(ctx, now)

	checks.checkWorkers(ctx, now)

	report.StartSection("Pods")
	checks.checkPendingPods(ctx)
	checks.checkQuotaKeys(ctx)
	return report, nil
}

// addReadError records that a check could not read its objects.
func (c checker) addReadError(checkName string, err error) {
	if apierrors.IsForbidden(err) {
		c.report.AddSkipped(checkName, "you are not allowed to read the objects for this check", "request the ClusterRole berth-viewer")
		return
	}
	c.report.AddFailure(checkName, err.Error(), "check the API server")
}

func (c checker) checkCardsAndAutoscalers(ctx context.Context, now time.Time) {
	c.report.StartSection("Cards")
	objects, err := c.reader.readCapacityObjects(ctx, nil)
	if err != nil {
		c.addReadError("cards", err)
		return
	}
	if len(objects.Cards) == 0 && c.reader.isScaledToZero(ctx, objects.Nodes) {
		c.report.AddPass("cards", "there is no card, because no GPUNodePool has a node")
	} else {
		cardchecks.CheckCards(c.report, objects)
	}

	c.report.StartSection("Autoscaling")
	c.checkAutoscalers(ctx, objects, now)
}

func (c checker) checkPendingPods(ctx context.Context) {
	const checkName = "waiting"
	unboundPods, err := c.reader.listPodsOnNodes(ctx, []string{""})
	if err != nil {
		c.addReadError(checkName, err)
		return
	}
	c.checkVendorRequests(ctx, unboundPods)
	pendingPods := slices.DeleteFunc(unboundPods, func(pod corev1.Pod) bool { return !isWaitingForGPU(&pod) })
	if len(pendingPods) == 0 {
		c.report.AddPass(checkName, "no pod is waiting for a GPU")
		return
	}
	finding := display.FormatCount(len(pendingPods), "pod") + " waiting for a GPU"
	nextStep := fmt.Sprintf("run kubectl berth explain -n %s %s", pendingPods[0].Namespace, pendingPods[0].Name)
	c.report.AddWarning(checkName, finding, nextStep)
}

// isWaitingForCard reports whether a pod is Pending and has a GPU request, valid or not.
func isWaitingForCard(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodPending {
		return false
	}
	podRequest, err := request.Parse(pod)
	return podRequest != nil || err != nil
}
