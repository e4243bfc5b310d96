// Package quota limits the VRAM that is granted in a namespace to its ResourceQuotas on requests.berth.sh/vram.
//
// The API server counts only the VRAM that pods request. A whole card, a MIG instance, and a budget that is rounded up
// to an instance are granted VRAM that the API server does not count, so the scheduler counts grants instead.
package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Charge is the VRAM of a pod's grants, keyed by the resource that requested them.
type Charge map[corev1.ResourceName]size.Bytes

// Limit is what the most restrictive ResourceQuota allows for one more pod.
type Limit struct {
	QuotaName string
	// Hard is the quota's limit on VRAM.
	Hard size.Bytes
	// Free is Hard minus the current usage.
	Free size.Bytes
	// Exempt has the resources that count in a quota of their own instead.
	Exempt []corev1.ResourceName
}

// ComputeCharge returns the maximum VRAM that grants use of each resource at any one time, which is the Kubernetes rule
// for init containers and sidecars. A burstable grant counts its limit. requestsVRAM reports whether a container has a
// berth.sh/vram limit.
func ComputeCharge(grants []grant.Grant, requestsVRAM func(containerName string) bool) Charge {
	peak := Charge{}
	// Usage rises only when a container starts, so the peak is the maximum over those times.
	for startIndex := range grants {
		startingContainer := grants[startIndex].Lifetime
		running := Charge{}
		for index := range grants {
			granted := &grants[index]
			if granted.IsRunningAtStartOf(startingContainer) {
				running[getResourceName(granted, requestsVRAM)] += max(granted.VRAM, granted.BurstLimit)
			}
		}
		for name, vram := range running {
			peak[name] = max(peak[name], vram)
		}
	}
	return peak
}

// getResourceName returns the resource with which a grant was requested.
func getResourceName(granted *grant.Grant, requestsVRAM func(containerName string) bool) corev1.ResourceName {
	if granted.Exclusive {
		return v1alpha1.ResourceGPU
	}
	if granted.IsMIG() && !requestsVRAM(granted.Container) {
		return corev1.ResourceName(mig.ToResourceName(granted.MIG.Profile))
	}
	return v1alpha1.ResourceVRAM
}

// SumCharge returns the part of charge that counts against the limit.
func (l *Limit) SumCharge(charge Charge) size.Bytes {
	return charge.sumExcept(l.Exempt)
}

// sumExcept returns the total VRAM of the resources that are not in exempt.
func (c Charge) sumExcept(exempt []corev1.ResourceName) size.Bytes {
	var sum size.Bytes
	for name, vram := range c {
		if !slices.Contains(exempt, name) {
			sum += vram
		}
	}
	return sum
}
