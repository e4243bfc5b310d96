package quota

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Account predicts which new pods the API server's ResourceQuota admission would reject.
type Account struct {
	quotasByNamespace map[string][]*corev1.ResourceQuota
}

// NewAccount returns an Account in which only pods count. It ignores the status of quotas.
func NewAccount(quotas []corev1.ResourceQuota, pods []corev1.Pod) *Account {
	account := &Account{quotasByNamespace: map[string][]*corev1.ResourceQuota{}}
	for _, resourceQuota := range quotas {
		resourceQuota.Status.Used = corev1.ResourceList{}
		namespace := resourceQuota.Namespace
		account.quotasByNamespace[namespace] = append(account.quotasByNamespace[namespace], &resourceQuota)
	}
	for index := range pods {
		account.Add(&pods[index])
	}
	return account
}

// Add counts pod in each quota that applies to it.
func (a *Account) Add(pod *corev1.Pod) {
	for _, resourceQuota := range a.listQuotas(pod) {
		for key := range resourceQuota.Spec.Hard {
			used := resourceQuota.Status.Used[key]
			used.Add(computeUsage(pod, key))
			resourceQuota.Status.Used[key] = used
		}
	}
}

// Check returns an error if the API server would not create pod.
func (a *Account) Check(pod *corev1.Pod) error {
	for _, resourceQuota := range a.listQuotas(pod) {
		for _, key := range slices.Sorted(maps.Keys(resourceQuota.Spec.Hard)) {
			requested := computeUsage(pod, key)
			if isMandatory(key) && !specifiesResource(pod, key) {
				return fmt.Errorf("ResourceQuota %s requires every container to specify %s", resourceQuota.Name, key)
			}
			hard := resourceQuota.Spec.Hard[key]
			used := resourceQuota.Status.Used[key]
			total := used.DeepCopy()
			total.Add(requested)
			if !requested.IsZero() && total.Cmp(hard) > 0 {
				return fmt.Errorf("ResourceQuota %s would be exceeded: the pod needs %s of %s, and %s of %s is in use",
					resourceQuota.Name, &requested, key, &used, &hard)
			}
		}
	}
	return nil
}

func (a *Account) listQuotas(pod *corev1.Pod) []*corev1.ResourceQuota {
	var matching []*corev1.ResourceQuota
	for _, resourceQuota := range a.quotasByNamespace[pod.Namespace] {
		if NewClass(pod, "").matchesQuota(&resourceQuota.Spec) {
			matching = append(matching, resourceQuota)
		}
	}
	return matching
}

// isMandatory reports whether a quota on key rejects a container that has no value for it.
func isMandatory(key corev1.ResourceName) bool {
	name, _ := parseKey(key)
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory
}

func specifiesResource(pod *corev1.Pod, key corev1.ResourceName) bool {
	if pod.Spec.Resources != nil {
		return true
	}
	name, isLimit := parseKey(key)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		amounts := container.Resources.Requests
		if isLimit {
			amounts = container.Resources.Limits
		}
		if _, exists := amounts[name]; !exists {
			return false
		}
	}
	return true
}
