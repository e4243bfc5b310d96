// Package rewritecases is the one table of cases that the admission policy berth-rewrite-requests, its prediction in
// package rewrite, and kubectl berth convert must all pass.
package rewritecases

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// Case is a pod that requests a vendor's resources, and what it becomes with the chart's default values.
type Case struct {
	// Limits, InitLimits, Annotations and SpecFields are the entries of YAML flow mappings.
	Limits      string
	InitLimits  string
	Annotations string
	SpecFields  string
	// Expected is the result of Describe. It is empty if the policy must leave the pod unchanged, in which case convert
	// must report an error.
	Expected string
}

// List returns the cases by name.
func List() map[string]Case {
	const (
		nvidia = " on nvidia, tolerating nvidia.com/gpu"
		slot   = "vram=4Gi vram-min=256Mi"
	)
	return map[string]Case{
		"whole cards":        {Limits: "nvidia.com/gpu: 2, cpu: 1", Expected: "gpu=2" + nvidia},
		"init container too": {Limits: "nvidia.com/gpu: 1", InitLimits: "nvidia.com/gpumem: 512", Expected: "gpu=1; vram=512Mi" + nvidia},
		"default size": {
			Limits:      "nvidia.com/gpu: 2",
			Annotations: "berth.sh/default-vram: 1.5Gi",
			Expected:    "cards=2 vram=3Gi" + nvidia,
		},
		"shared slots": {Limits: "nvidia.com/gpu.shared: 2", Expected: slot + " on nvidia, tolerating nvidia.com/gpu.shared"},
		"shared slot with a default size": {
			Limits:      "gpu.intel.com/i915: 1",
			Annotations: "berth.sh/default-vram: 2Gi",
			Expected:    "vram=2Gi on intel, tolerating gpu.intel.com/i915",
		},
		"time-sliced product": {
			Limits:     "nvidia.com/gpu: 1",
			SpecFields: "nodeSelector: {nvidia.com/gpu.product: Tesla-T4-SHARED}",
			Expected:   slot + nvidia,
		},
		"MIG profiles": {
			Limits:   "nvidia.com/mig-1g.10gb: 2, nvidia.com/mig-3g.40gb: 1",
			Expected: "mig-1g.10gb=2 mig-3g.40gb=1 on nvidia, tolerating nvidia.com/mig-1g.10gb nvidia.com/mig-3g.40gb",
		},
		"MIG strategy single": {
			Limits:     "nvidia.com/gpu: 2",
			SpecFields: "nodeSelector: {nvidia.com/gpu.product: NVIDIA-A30-MIG-2g.12gb}",
			Expected:   "mig-2g.12gb=2" + nvidia,
		},
		"HAMi memory on two cards": {
			Limits:   "nvidia.com/gpu: 2, nvidia.com/gpumem: 3k, nvidia.com/gpucores: 30",
			Expected: "cards=2 vram=6000Mi" + nvidia,
		},
		"HAMi all cores":  {Limits: "nvidia.com/gpu: 1, nvidia.com/gpumem: 1024, nvidia.com/gpucores: 100", Expected: "gpu=1" + nvidia},
		"HAMi no memory":  {Limits: "nvidia.com/gpu: 1, nvidia.com/gpumem: 0", Expected: "gpu=1" + nvidia},
		"HAMi percentage": {Limits: "nvidia.com/gpu: 1, nvidia.com/gpumem-percentage: 25", Expected: slot + nvidia},
		"Intel slot":      {Limits: "gpu.intel.com/xe: 1", Expected: slot + " on intel, tolerating gpu.intel.com/xe"},
		"Intel memory": {
			Limits:   "gpu.intel.com/xe: 2, gpu.intel.com/memory.max: 8Gi, gpu.intel.com/millicores: 100",
			Expected: "cards=2 vram=8Gi on intel, tolerating gpu.intel.com/xe",
		},
		"own selector and toleration": {
			Limits:      "nvidia.com/gpu: 1",
			Annotations: "berth.sh/card-selector: berth.sh/model=a30",
			SpecFields:  "tolerations: [{key: nvidia.com/gpu, operator: Exists}]",
			Expected:    "gpu=1 on berth.sh/model=a30, tolerating nvidia.com/gpu",
		},
		"two vendors": {
			Limits:     "nvidia.com/gpu: 1",
			InitLimits: "gpu.intel.com/xe: 1",
			Expected:   "gpu=1; " + slot + " on any card, tolerating gpu.intel.com/xe nvidia.com/gpu",
		},
		"two ways in one container":   {Limits: "nvidia.com/gpu: 1, nvidia.com/mig-1g.10gb: 1"},
		"part of a MIG instance":      {Limits: "nvidia.com/mig-1c.3g.40gb: 1"},
		"default size without a unit": {Limits: "nvidia.com/gpu: 1", Annotations: "berth.sh/default-vram: '8'"},
		"default size with exponent":  {Limits: "nvidia.com/gpu: 1", Annotations: "berth.sh/default-vram: '4e9'"},
	}
}

// FormatManifest returns the pod of the case.
func (c Case) FormatManifest() string {
	manifest := fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: p, annotations: {%s}}\nspec:\n"+
		"  containers: [{name: main, image: i, resources: {limits: {%s}}}]\n  %s\n", c.Annotations, c.Limits, c.SpecFields)
	if c.InitLimits != "" {
		manifest += fmt.Sprintf("  initContainers: [{name: init, image: i, resources: {limits: {%s}}}]\n", c.InitLimits)
	}
	return manifest
}

// Describe returns the extended resources of each container of pod, its card selector, and the vendors' taints that it
// tolerates. The result is empty if the pod is not for Berth's scheduler.
func Describe(pod *corev1.Pod) string {
	if pod.Spec.SchedulerName != v1alpha1.SchedulerName {
		return ""
	}
	var containers []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		amounts := corev1.ResourceList{}
		maps.Copy(amounts, container.Resources.Requests)
		maps.Copy(amounts, container.Resources.Limits)
		var limits []string
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			if strings.Contains(string(name), "/") {
				limits = append(limits, fmt.Sprintf("%s=%s", strings.TrimPrefix(string(name), v1alpha1.Prefix), new(amounts[name])))
			}
		}
		containers = append(containers, strings.Join(limits, " "))
	}
	var taintKeys []string
	for _, toleration := range pod.Spec.Tolerations {
		if strings.Contains(toleration.Key, ".com/") {
			taintKeys = append(taintKeys, toleration.Key)
		}
	}
	slices.Sort(taintKeys)
	selector := cmp.Or(strings.TrimPrefix(pod.Annotations[v1alpha1.AnnotationCardSelector], v1alpha1.LabelVendor+"="), "any card")
	return fmt.Sprintf("%s on %s, tolerating %s", strings.Join(containers, "; "), selector, strings.Join(taintKeys, " "))
}
