package view

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const (
	minKubernetesVersion = "1.34"
	maxKubernetesVersion = "1.38"

	// maxClockSkew is the tolerated difference between the local clock and that of a Lease's holder.
	maxClockSkew = 15 * time.Second

	schedulerNamePolicy      = "berth-scheduler-name"
	reservationPriorityClass = "berth-reservation"
	reinstallStep            = "install or upgrade Berth, with its chart or install.yaml"
)

// listRequiredAdmissionPolicies returns the names of the ValidatingAdmissionPolicies that Berth installs.
func listRequiredAdmissionPolicies() []string {
	return []string{
		"berth-grant-immutable",
		"berth-grant-author",
		"berth-agent-own-node",
		"berth-node-name",
		"berth-units",
		schedulerNamePolicy,
		"berth-placeholders",
		"berth-node-requests",
		"berth-scheduler-nodes",
		"berth-controller-nodes",
		"berth-unified-memory",
		"berth-unified-memory-by-card",
	}
}

// checkKubernetesVersion fails a server version below the supported range, and warns about one that is above that range
// or cannot be parsed.
func (c checker) checkKubernetesVersion(gitVersion string) {
	const checkName = "Kubernetes"
	unsupported := fmt.Sprintf("%s; Berth supports %s to %s", gitVersion, minKubernetesVersion, maxKubernetesVersion)
	serverVersion, err := version.ParseMajorMinor(gitVersion)
	switch {
	case err != nil || serverVersion.GreaterThan(version.MustParseMajorMinor(maxKubernetesVersion)):
		c.report.AddWarning(checkName, unsupported, "check for a later release of Berth")
	case serverVersion.LessThan(version.MustParseMajorMinor(minKubernetesVersion)):
		c.report.AddFailure(checkName, unsupported, "upgrade the cluster")
	default:
		c.report.AddPass(checkName, gitVersion)
	}
}

// checkCRDs checks that all of Berth's kinds are served. It returns false if they are not, since the remaining checks
// require them.
func (c checker) checkCRDs(ctx context.Context) bool {
	const checkName = "CRDs"
	servedKinds, err := c.reader.listServedKinds(ctx, v1alpha1.SchemeGroupVersion)
	if err != nil {
		c.report.AddFailure(checkName, err.Error(), "check the API server")
		return false
	}
	requiredKinds := sets.New("GPUCard", "GPUNodePool", "GPUPolicy", "GPURepack", "GPUUsageRecord", "GPUWorker", "NamespaceUsage", "WorkingSet")
	if missingKinds := requiredKinds.Difference(servedKinds); missingKinds.Len() > 0 {
		c.report.AddFailure(checkName, "missing: "+strings.Join(sets.List(missingKinds), ", "), reinstallStep)
		return false
	}
	c.report.AddPass(checkName, strings.Join(sets.List(requiredKinds), ", "))
	return true
}

func (c checker) checkAdmissionPolicies(ctx context.Context) {
	const checkName = "admission"
	enforced, err := c.reader.listEnforcedAdmissionPolicies(ctx)
	if err != nil {
		c.addReadError(checkName, err)
		return
	}
	if missing := slices.DeleteFunc(listRequiredAdmissionPolicies(), enforced.Has); len(missing) > 0 {
		c.report.AddFailure(checkName, "not enforced: "+strings.Join(missing, ", "), reinstallStep)
		return
	}
	c.report.AddPass(checkName, "grants are protected, and requests are validated")
}

// listEnforcedAdmissionPolicies returns the names of the ValidatingAdmissionPolicies that have a Deny binding.
func (r *Reader) listEnforcedAdmissionPolicies(ctx context.Context) (sets.Set[string], error) {
	client := r.clients.Kubernetes.AdmissionregistrationV1()
	policies, err := listAll[admissionv1.ValidatingAdmissionPolicy](
		ctx, "validatingadmissionpolicies", client.ValidatingAdmissionPolicies().List)
	if err != nil {
		return nil, err
	}
	bindings, err := listAll[admissionv1.ValidatingAdmissionPolicyBinding](
		ctx, "validatingadmissionpolicybindings", client.ValidatingAdmissionPolicyBindings().List)
	if err != nil {
		return nil, err
	}

	denying := sets.New[string]()
	for _, binding := range bindings {
		if slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny) {
			denying.Insert(binding.Spec.PolicyName)
		}
	}
	enforced := sets.New[string]()
	for _, policy := range policies {
		// The variant of this policy that matches only pods relies on a mutating policy to set spec.schedulerName.
		needsMutatingPolicy := policy.Name == schedulerNamePolicy && len(policy.Spec.MatchConstraints.ResourceRules) == 1
		if needsMutatingPolicy && !r.hasSchedulerNameMutation(ctx) {
			continue
		}
		enforced.Insert(policy.Name)
	}
	return enforced.Intersection(denying), nil
}

// hasSchedulerNameMutation reports whether the MutatingAdmissionPolicy that sets spec.schedulerName is bound.
// A read error counts as false, because older clusters do not serve that API.
func (r *Reader) hasSchedulerNameMutation(ctx context.Context) bool {
	client := r.clients.Kubernetes.AdmissionregistrationV1().MutatingAdmissionPolicyBindings()
	bindings, err := listAll[admissionv1.MutatingAdmissionPolicyBinding](ctx, "mutatingadmissionpolicybindings", client.List)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(bindings, func(binding admissionv1.MutatingAdmissionPolicyBinding) bool {
		return binding.Spec.PolicyName == schedulerNamePolicy
	})
}

func (c checker) checkReservationPriorityClass(ctx context.Context) {
	const checkName = "priority"
	client := c.reader.clients.Kubernetes.SchedulingV1().PriorityClasses()
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, reservationPriorityClass)
	classes, err := listMatching[schedulingv1.PriorityClass](ctx, "priorityclasses", client.List, byName)
	if err != nil {
		c.addReadError(checkName, err)
		return
	}
	if len(classes) == 0 {
		finding := "PriorityClass " + reservationPriorityClass + " is missing, so the default scheduler cannot see reservations"
		c.report.AddFailure(checkName, finding, reinstallStep)
		return
	}
	c.report.AddPass(checkName, "PriorityClass "+reservationPriorityClass+" exists")
}

// checkLeader checks that a component has a leader in exactly one namespace.
func (c checker) checkLeader(ctx context.Context, component string, now time.Time) {
	leaseName := "berth-" + component
	client := c.reader.clients.Kubernetes.CoordinationV1().Leases(metav1.NamespaceAll)
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, leaseName)
	leases, err := listMatching[coordinationv1.Lease](ctx, "leases", client.List, byName)
	if err != nil {
		c.addReadError(component, err)
		return
	}
	var namespaces []string
	for index := range leases {
		if isLeaseActive(&leases[index], now) {
			namespaces = append(namespaces, leases[index].Namespace)
		}
	}
	switch len(namespaces) {
	case 0:
		nextStep := "see kubectl get pods -A -l app.kubernetes.io/component=" + component
		c.report.AddFailure(component, "has no leader: no replica holds the Lease "+leaseName, nextStep)
	case 1:
		c.report.AddPass(component, "has a leader in namespace "+namespaces[0])
	default:
		finding := "has a leader in each of the namespaces " + strings.Join(namespaces, ", ")
		c.report.AddFailure(component, finding, "keep only one installation of Berth")
	}
}

// isLeaseActive reports whether lease has a holder and has not expired, allowing for maxClockSkew.
func isLeaseActive(lease *coordinationv1.Lease, now time.Time) bool {
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil {
		return false
	}
	leaseDuration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return now.Sub(lease.Spec.RenewTime.Time) < leaseDuration+maxClockSkew
}
