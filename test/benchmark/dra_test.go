package benchmark

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const (
	// draDriverName is also the name of the DeviceClass.
	draDriverName = "gpu.example.com"
	// migCardsPerResourceSlice is how many H100s fit in one ResourceSlice. The API allows 64 devices with counters, and
	// an H100 needs 18, one for each MIG placement.
	migCardsPerResourceSlice = 3
	// h100MemorySliceCount is the number of equal parts into which MIG divides the memory of an H100.
	h100MemorySliceCount = 8
)

// storeResourceClaims stores a claim for each request, and adds it to the pod at the same index.
func (e *testEnv) storeResourceClaims(pods []*corev1.Pod, requests []gpuRequest) {
	templates := map[gpuRequest]*resourcev1.ResourceClaim{}
	var claims []*resourcev1.ResourceClaim
	for i, pod := range pods {
		template := templates[requests[i]]
		if template == nil {
			template = newResourceClaim(requests[i])
			e.applyServerDefaults(template)
			templates[requests[i]] = template
		}
		claim := template.DeepCopy()
		claim.Name = pod.Name
		claims = append(claims, claim)
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &claim.Name}}
		pod.Spec.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "gpu"}}
	}
	e.storeObjects(resourceClaimKeyPrefix, claims)
}

// newResourceClaim returns a claim for one device with the requested MIG profile, or for a part of a device's memory.
func newResourceClaim(requested gpuRequest) *resourcev1.ResourceClaim {
	deviceRequest := &resourcev1.ExactDeviceRequest{DeviceClassName: draDriverName}
	if requested.isMIGProfile() {
		expression := fmt.Sprintf("device.attributes[%q].profile == %q", draDriverName, requested)
		deviceRequest.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}}
	} else {
		deviceRequest.Capacity = &resourcev1.CapacityRequirements{
			Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse(string(requested))},
		}
	}
	return &resourcev1.ResourceClaim{
		Namespace: backlogNamespace,
		Name:      "template",
		Spec: resourcev1.ResourceClaimSpec{
			Devices: resourcev1.DeviceClaim{
				Requests: []resourcev1.DeviceRequest{{Name: "gpu", Exactly: deviceRequest}},
			},
		},
	}
}

// storeResourceSlices publishes the cards as DRA devices. All nodes must have the same cards.
func (e *testEnv) storeResourceSlices() {
	e.RequireNoError(client.IgnoreAlreadyExists(e.Client.Create(e.Context(),
		&resourcev1.DeviceClass{Name: draDriverName})))
	cards := e.nodes[0].Cards
	specs := newConsumableResourceSliceSpecs(len(cards))
	if profiles := cards[0].MIGProfiles; len(profiles) > 0 {
		specs = newPartitionableResourceSliceSpecs(len(cards), profiles)
	}

	var resourceSlices []*resourcev1.ResourceSlice
	for _, node := range e.nodes {
		for i, spec := range specs {
			spec.Driver = draDriverName
			spec.NodeName = &node.Name
			spec.Pool = resourcev1.ResourcePool{Name: node.Name, Generation: 1, ResourceSliceCount: int64(len(specs))}
			resourceSlices = append(resourceSlices,
				&resourcev1.ResourceSlice{Name: fmt.Sprint(node.Name, "-", i), Spec: spec})
		}
	}
	// Writing to etcd skips validation, so have the API server check the first node's ResourceSlices.
	for _, resourceSlice := range resourceSlices[:len(specs)] {
		e.applyServerDefaults(resourceSlice)
	}
	e.storeObjects(resourceSliceKeyPrefix, resourceSlices)
}

// newConsumableResourceSliceSpecs describes a node's shared cards as devices with consumable capacity.
func newConsumableResourceSliceSpecs(cardCount int) []resourcev1.ResourceSliceSpec {
	var spec resourcev1.ResourceSliceSpec
	for i := range cardCount {
		spec.Devices = append(spec.Devices, resourcev1.Device{
			Name:                     fmt.Sprint("gpu-", i),
			AllowMultipleAllocations: new(true),
			Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{
				"memory": {Value: resource.MustParse(fmt.Sprintf("%dMi", h100BudgetMi))},
			},
		})
	}
	return []resourcev1.ResourceSliceSpec{spec}
}

// newPartitionableResourceSliceSpecs describes a node's MIG cards as partitionable devices: one device for each
// placement, and one counter for each memory slice. The last spec has the counters of all cards, because a
// ResourceSlice may have either devices or counters.
func newPartitionableResourceSliceSpecs(cardCount int, profiles []v1alpha1.MIGProfile) []resourcev1.ResourceSliceSpec {
	var specs []resourcev1.ResourceSliceSpec
	var counterSets []resourcev1.CounterSet
	for i := range cardCount {
		cardName := fmt.Sprint("gpu-", i)
		if i%migCardsPerResourceSlice == 0 {
			specs = append(specs, resourcev1.ResourceSliceSpec{})
		}
		spec := &specs[len(specs)-1]
		spec.Devices = append(spec.Devices, newPlacementDevices(cardName, profiles)...)
		counterSets = append(counterSets,
			resourcev1.CounterSet{Name: cardName, Counters: newMemorySliceCounters(0, h100MemorySliceCount)})
	}
	return append(specs, resourcev1.ResourceSliceSpec{SharedCounters: counterSets})
}

// newPlacementDevices returns a device for each placement of each profile, except for variants such as 1g.10gb+me.
func newPlacementDevices(cardName string, profiles []v1alpha1.MIGProfile) []resourcev1.Device {
	var devices []resourcev1.Device
	for _, profile := range profiles {
		if strings.Contains(profile.Name, "+") {
			continue
		}
		for _, start := range profile.Starts {
			devices = append(devices, resourcev1.Device{
				Name: fmt.Sprintf("%s-%s-%d", cardName, strings.ReplaceAll(profile.Name, ".", "-"), start),
				Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
					"profile": {StringValue: &profile.Name},
				},
				ConsumesCounters: []resourcev1.DeviceCounterConsumption{{
					CounterSet: cardName,
					Counters:   newMemorySliceCounters(start, profile.MemorySlices),
				}},
			})
		}
	}
	return devices
}

// newMemorySliceCounters returns a counter of 1 for each of count memory slices, from the index start on.
func newMemorySliceCounters(start, count int32) map[string]resourcev1.Counter {
	counters := map[string]resourcev1.Counter{}
	for i := range count {
		counters[fmt.Sprint("slice-", start+i)] = resourcev1.Counter{Value: resource.MustParse("1")}
	}
	return counters
}
