package state

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/quota"
)

// SetTenantGrants replaces the grants that are counted for a tenant, until SetPod is next called for that pod. The
// scheduler reserves the VRAM of a growth in this way. SetTenantGrants ignores a pod that is not a tenant.
func (c *Cluster) SetTenantGrants(podUID types.UID, grants []grant.Grant) (freedNode string) {
	tenant := c.Allocation(podUID)
	if tenant == nil || tenant.State != Bound {
		return ""
	}
	updated := *tenant
	updated.Grants = grants
	return c.replaceAllocation(updated.Key(), &updated)
}

// ComputeTenantQuota returns the limit that its namespace's quotas put on all grants of a tenant, or nil.
func (c *Cluster) ComputeTenantQuota(podUID types.UID) *quota.Limit {
	tenant := c.Allocation(podUID)
	if tenant == nil {
		return nil
	}
	namespace := c.quotas.namespaces[tenant.Namespace]
	if namespace == nil {
		return nil
	}
	addQuotaUsage(namespace, tenant, -1)
	defer addQuotaUsage(namespace, tenant, +1)
	return namespace.ComputeLimit(tenant.quotaClass, c.quotas.mergeAdmissions(tenant.Namespace))
}

// ComputeQuotaCharge returns what the pod of the allocation would count against quotas if it had these grants.
func (a *PodAllocation) ComputeQuotaCharge(grants []grant.Grant) quota.Charge {
	return quota.ComputeCharge(grants, func(containerName string) bool {
		return !slices.Contains(a.migProfileContainers, containerName)
	})
}
