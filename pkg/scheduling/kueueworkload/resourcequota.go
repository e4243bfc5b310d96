package kueueworkload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/component-helpers/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// QuotaError means that a ResourceQuota would reject some of a Workload's pods. Its text is written for the message of
// the AdmissionCheck.
type QuotaError struct {
	// ExceedsHardLimit means that the quota would reject the pods even in an empty namespace.
	ExceedsHardLimit bool

	quotaName    string
	resourceName string
	requested    *resource.Quantity
	available    *resource.Quantity
}

func (e *QuotaError) Error() string {
	return fmt.Sprintf("The pods request %s of %s, and ResourceQuota %s has %s left.",
		e.requested, e.resourceName, e.quotaName, e.available)
}

// ValidateResourceQuotas checks that quotas allow MinCount pods of each pod set to be created, and returns a *QuotaError
// if they do not. awaitedPods are the terminating pods that must release their quota first. Only limits on requests of
// Berth's resources, in quotas without a scope, are checked.
//
// Kueue does not read ResourceQuotas. Usage is summed from namespacePods, since the status of a quota lags behind them.
func ValidateResourceQuotas(
	workload *kueue.Workload, podSets []PodSet, quotas []corev1.ResourceQuota, namespacePods []corev1.Pod, now time.Time,
) (awaitedPods []types.UID, err error) {
	for index := range quotas {
		resourceQuota := &quotas[index]
		isScoped := len(resourceQuota.Spec.Scopes) > 0 || resourceQuota.Spec.ScopeSelector != nil
		if isScoped {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(resourceQuota.Spec.Hard)) {
			name, isRequest := strings.CutPrefix(string(key), corev1.DefaultResourceRequestsPrefix)
			if !isRequest || !strings.HasPrefix(name, v1alpha1.Prefix) {
				continue
			}
			usage := sumUsage(workload, podSets, namespacePods, corev1.ResourceName(name), now)
			hard := resourceQuota.Spec.Hard[key]
			available := max(0, hard.Value()-usage.active)
			if usage.requested > available {
				return nil, &QuotaError{
					ExceedsHardLimit: usage.requested > hard.Value(),
					quotaName:        resourceQuota.Name,
					resourceName:     name,
					requested:        resource.NewQuantity(usage.requested, hard.Format),
					available:        resource.NewQuantity(available, hard.Format),
				}
			}
			availableBeforeExits := max(0, available-usage.terminating)
			if usage.requested > availableBeforeExits {
				awaitedPods = append(awaitedPods, usage.terminatingPods...)
			}
		}
	}
	return awaitedPods, nil
}

// resourceUsage has a namespace's amounts of one resource.
type resourceUsage struct {
	// requested is the sum over the Workload's pods that do not exist yet.
	requested int64
	// active is the sum over the pods that are neither finished nor terminating.
	active int64
	// terminating is the sum over terminatingPods.
	terminating     int64
	terminatingPods []types.UID
}

// sumUsage returns the amounts of the named resource that namespacePods use and that podSets would add.
func sumUsage(
	workload *kueue.Workload, podSets []PodSet, namespacePods []corev1.Pod, name corev1.ResourceName, now time.Time,
) resourceUsage {
	var usage resourceUsage
	for _, podSet := range podSets {
		usage.requested += int64(podSet.MinCount) * getRequest(podSet.Pod, name)
	}
	for index := range namespacePods {
		pod := &namespacePods[index]
		amount := getRequest(pod, name)
		if amount == 0 || state.IsFinished(pod) {
			continue
		}
		switch {
		case pod.DeletionTimestamp == nil:
			usage.active += amount
			if isUnboundMember(workload, podSets, pod) {
				// The pod already exists and counts as active, so it must not count as requested too.
				usage.requested -= amount
			}
		case now.Before(getQuotaReleaseTime(pod)):
			usage.terminating += amount
			usage.terminatingPods = append(usage.terminatingPods, pod.UID)
		}
	}
	return usage
}

// getQuotaReleaseTime returns when the quota controller stops counting a pod that is stuck terminating.
func getQuotaReleaseTime(pod *corev1.Pod) time.Time {
	if pod.DeletionGracePeriodSeconds == nil {
		return pod.DeletionTimestamp.Time
	}
	return pod.DeletionTimestamp.Add(time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
}

func getRequest(pod *corev1.Pod, name corev1.ResourceName) int64 {
	quantity := podresources.PodRequests(pod, podresources.PodResourcesOptions{})[name]
	return quantity.Value()
}

// isUnboundMember reports whether pod is one of the pods in podSets. Such a pod exists before
// admission, gated, if Kueue manages it directly, as for a Deployment or a StatefulSet.
func isUnboundMember(workload *kueue.Workload, podSets []PodSet, pod *corev1.Pod) bool {
	if pod.Spec.NodeName != "" {
		return false
	}
	if ManagesPod(workload, pod) {
		return true
	}
	return slices.ContainsFunc(podSets, func(podSet PodSet) bool { return podSet.includesPod(workload, pod) })
}
