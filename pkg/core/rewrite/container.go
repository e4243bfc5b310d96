package rewrite

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/gpuoperator"
	"github.com/berth-sh/berth/pkg/core/size"
)

// The resources of NVIDIA's and Intel's device plugins, of HAMi, and of GPU Aware Scheduling.
const (
	nvidiaGPU         = gpuoperator.ResourceGPU
	nvidiaMIGPrefix   = gpuoperator.ResourceMIGPrefix
	hamiMemory        = "nvidia.com/gpumem"
	hamiMemoryPercent = "nvidia.com/gpumem-percentage"
	hamiCores         = "nvidia.com/gpucores"
	intelPrefix       = "gpu.intel.com/"
	intelMemory       = "gpu.intel.com/memory.max"

	// LabelProduct is the node label with which NVIDIA's GPU feature discovery names the model, and how it is divided.
	LabelProduct = "nvidia.com/gpu.product"
)

// The admission policy has the same patterns.
var (
	devicePattern = regexp.MustCompile(`^(nvidia[.]com/(gpu|gpu[.]shared|mig-.+)|gpu[.]intel[.]com/(i915|xe))$`)
	// modifierPattern matches the resources that qualify a request for a device.
	modifierPattern = regexp.MustCompile(
		`^(nvidia[.]com/(gpumem|gpumem-percentage|gpucores|priority)|gpu[.]intel[.]com/(memory[.]max|millicores|tiles))$`)
	// productProfilePattern captures the profile in a product label under the MIG strategy "single".
	productProfilePattern = regexp.MustCompile(`-MIG-([0-9]+g[.][0-9]+gb([.-][a-z]+)*)$`)
)

// IsDeviceResource reports whether name is a vendor's resource that counts cards, MIG instances or shared slots.
func IsDeviceResource(name corev1.ResourceName) bool {
	return devicePattern.MatchString(string(name))
}

// containerRequest is a container's request for a vendor's resources.
type containerRequest struct {
	container *corev1.Container
	// amounts has the limits that the rewriting removes.
	amounts map[corev1.ResourceName]int64
	// deviceNames are the sorted device resources with an amount above 0.
	deviceNames []corev1.ResourceName
}

func newContainerRequest(container *corev1.Container) *containerRequest {
	request := &containerRequest{container: container, amounts: map[corev1.ResourceName]int64{}}
	for _, name := range slices.Sorted(maps.Keys(container.Resources.Limits)) {
		if !IsDeviceResource(name) && !modifierPattern.MatchString(string(name)) {
			continue
		}
		request.amounts[name] = int64(size.FromQuantity(new(container.Resources.Limits[name])))
		if IsDeviceResource(name) && request.amounts[name] > 0 {
			request.deviceNames = append(request.deviceNames, name)
		}
	}
	return request
}

func (r *containerRequest) hasResource(name corev1.ResourceName) bool {
	_, exists := r.amounts[name]
	return exists
}

func (r *containerRequest) usesHAMi() bool {
	return r.hasResource(hamiMemory) || r.hasResource(hamiMemoryPercent) || r.hasResource(hamiCores)
}

// countGPUs returns the amount of nvidia.com/gpu, for which HAMi has a default of 1.
func (r *containerRequest) countGPUs() int64 {
	if !r.hasResource(nvidiaGPU) && r.usesHAMi() {
		return 1
	}
	return r.amounts[nvidiaGPU]
}

// countWays returns the number of different ways in which the container requests devices. Several MIG profiles are one.
func (r *containerRequest) countWays() int {
	wayCount := min(1, int(r.countGPUs()))
	hasInstances := false
	for _, name := range r.deviceNames {
		if isInstanceResource(name) {
			hasInstances = true
		} else if name != nvidiaGPU {
			wayCount++
		}
	}
	if hasInstances {
		wayCount++
	}
	return wayCount
}

func isInstanceResource(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), nvidiaMIGPrefix) && !strings.HasSuffix(string(name), ".shared")
}

// isAmbiguous reports whether the container requests devices in several ways, or requests a part of a MIG instance.
func (r *containerRequest) isAmbiguous() bool {
	wayCount := r.countWays()
	for name := range r.container.Resources.Limits {
		if wayCount > 0 && strings.HasPrefix(string(name), v1alpha1.Prefix) && name != v1alpha1.ResourceWatts {
			return true
		}
	}
	isComputeInstance := func(name corev1.ResourceName) bool {
		return isInstanceResource(name) && strings.Contains(strings.TrimPrefix(string(name), nvidiaMIGPrefix), "c.")
	}
	return wayCount > 1 || slices.ContainsFunc(r.deviceNames, isComputeInstance)
}

func (r *containerRequest) getVendor() v1alpha1.Vendor {
	if len(r.deviceNames) > 0 && strings.HasPrefix(string(r.deviceNames[0]), intelPrefix) {
		return v1alpha1.VendorIntel
	}
	return v1alpha1.VendorNVIDIA
}

// describe returns the container's entry in v1alpha1.AnnotationOriginalRequests.
func (r *containerRequest) describe() string {
	var limits []string
	for _, name := range slices.Sorted(maps.Keys(r.amounts)) {
		limits = append(limits, fmt.Sprintf("%s=%s", name, new(r.container.Resources.Limits[name])))
	}
	return r.container.Name + ": " + strings.Join(limits, " ")
}

func (r *containerRequest) replaceResources(limits corev1.ResourceList) {
	resources := &r.container.Resources
	for _, amounts := range []corev1.ResourceList{resources.Limits, resources.Requests} {
		maps.DeleteFunc(amounts, func(name corev1.ResourceName, _ resource.Quantity) bool { return r.hasResource(name) })
		maps.Copy(amounts, limits)
	}
}

// podContext has what the limits of a container depend on, apart from its own request.
type podContext struct {
	policy *Policy
	// defaultVRAM is 0 if neither the pod nor its namespace has the annotation.
	defaultVRAM size.Bytes
	// product is the value of LabelProduct that the pod selects, if any.
	product string
}

// computeLimits returns Berth's limits for a request that is made in exactly one way.
func (c podContext) computeLimits(request *containerRequest) corev1.ResourceList {
	if request.countGPUs() > 0 && request.usesHAMi() {
		return c.computeHAMiLimits(request)
	}
	name := request.deviceNames[0]
	count := request.amounts[name]
	singleStrategy := productProfilePattern.FindStringSubmatch(c.product)
	switch {
	case isInstanceResource(name):
		limits := corev1.ResourceList{}
		for _, instanceName := range request.deviceNames {
			profile := strings.TrimPrefix(string(instanceName), nvidiaMIGPrefix)
			limits[corev1.ResourceName(v1alpha1.ResourceMIGPrefix+profile)] = newCount(request.amounts[instanceName])
		}
		return limits
	case request.getVendor() == v1alpha1.VendorIntel && request.hasResource(intelMemory):
		return newBudgetLimits(size.Bytes(request.amounts[intelMemory]), count)
	case name != nvidiaGPU || strings.HasSuffix(c.product, "-SHARED"):
		// Several slots need not be on different cards.
		return c.computeSlotLimits(1)
	case singleStrategy != nil:
		return corev1.ResourceList{corev1.ResourceName(v1alpha1.ResourceMIGPrefix + singleStrategy[1]): newCount(count)}
	case c.defaultVRAM > 0:
		return c.computeSlotLimits(count)
	default:
		return corev1.ResourceList{v1alpha1.ResourceGPU: newCount(count)}
	}
}

// computeHAMiLimits follows HAMi, whose memory is in MiB on each card, and is the whole card unless it is given.
func (c podContext) computeHAMiLimits(request *containerRequest) corev1.ResourceList {
	cardCount := request.countGPUs()
	isExclusive := request.amounts[hamiCores] == 100
	percent := request.amounts[hamiMemoryPercent]
	switch {
	case !isExclusive && request.amounts[hamiMemory] > 0:
		return newBudgetLimits(size.Bytes(request.amounts[hamiMemory]*cardCount)*size.Mi, cardCount)
	case !isExclusive && percent > 0 && percent < 100:
		// The size of the card is not known at admission.
		return c.computeSlotLimits(cardCount)
	default:
		return corev1.ResourceList{v1alpha1.ResourceGPU: newCount(cardCount)}
	}
}

// computeSlotLimits returns the limits for a share of unknown size on each of cardCount cards.
func (c podContext) computeSlotLimits(cardCount int64) corev1.ResourceList {
	if c.defaultVRAM > 0 {
		return newBudgetLimits(c.defaultVRAM*size.Bytes(cardCount), cardCount)
	}
	limits := newBudgetLimits(c.policy.SlotLimit*size.Bytes(cardCount), cardCount)
	limits[v1alpha1.ResourceVRAMMin] = newMebibytes(c.policy.SlotMin * size.Bytes(cardCount))
	return limits
}

func newBudgetLimits(total size.Bytes, cardCount int64) corev1.ResourceList {
	limits := corev1.ResourceList{v1alpha1.ResourceVRAM: newMebibytes(total)}
	if cardCount > 1 {
		limits[v1alpha1.ResourceCards] = newCount(cardCount)
	}
	return limits
}

// newMebibytes rounds up to a whole MiB, which is the unit in which the admission policy writes sizes.
func newMebibytes(amount size.Bytes) resource.Quantity {
	return amount.CeilMi().Quantity()
}

func newCount(count int64) resource.Quantity {
	return *resource.NewQuantity(count, resource.DecimalSI)
}
