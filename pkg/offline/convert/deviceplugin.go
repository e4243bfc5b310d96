package convert

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// The node labels of NVIDIA's GPU feature discovery and MIG manager.
const (
	labelProduct   = rewrite.LabelProduct
	labelReplicas  = "nvidia.com/gpu.replicas"
	labelMIGConfig = "nvidia.com/mig.config"
)

var (
	// productProfilePattern captures the profile in a product label under the MIG strategy "single", such as
	// NVIDIA-H100-80GB-HBM3-MIG-1g.10gb.
	productProfilePattern = regexp.MustCompile(`-MIG-((?:\d+c\.)?\d+g\.\d+gb(?:[.-][a-z]+)*)(?:-SHARED)?$`)
	// configProfilePattern captures the profile in a MIG configuration label such as all-1g.10gb.
	configProfilePattern = regexp.MustCompile(`^all-(\d+g\.\d+gb(?:[.-][a-z]+)*)$`)
)

// gpuUnit is the meaning of one nvidia.com/gpu on a node. The zero value is a whole card.
type gpuUnit struct {
	// profile is set if the unit is a MIG instance.
	profile string
	// isShared is true for a slot under time-slicing or MPS.
	isShared bool
}

// convertDevicePluginGPU converts an nvidia.com/gpu without any of HAMi's resources. The meaning of that resource
// depends on the configuration of the device plugin on the nodes that the pod can use.
func (r *requestParser) convertDevicePluginGPU(gpu *yamledit.Entry, count int64) []limit {
	isShared, hasOverride := r.cluster.LookupSharingOverride(r.ref)
	if isShared {
		return r.convertSharedSlots(gpu, count)
	}

	// Any remaining override states that the cards are not shared. Without one, the node labels decide.
	units, err := r.listGPUUnits()
	if !hasOverride {
		if err != nil {
			r.addError(gpu.Key.Line, "%s may be whole cards, MIG instances or a shared slot, "+
				"and the nodes could not be listed (%s); give --shared or --shared=false", gpu.Key.Value, err)
			return nil
		}
		if slices.ContainsFunc(units, func(unit gpuUnit) bool { return unit.isShared }) {
			return r.convertSharedSlots(gpu, count)
		}
	}

	return r.convertUnsharedUnits(gpu, count, units, hasOverride)
}

// convertUnsharedUnits converts an nvidia.com/gpu to whole cards or to instances of one MIG profile, and records an
// error if units are ambiguous. isDeclaredUnshared, which --shared=false sets, resolves an ambiguity to whole cards.
func (r *requestParser) convertUnsharedUnits(gpu *yamledit.Entry, count int64, units []gpuUnit, isDeclaredUnshared bool) []limit {
	profiles, includesWholeCards := listDistinctProfiles(units)
	switch {
	case len(profiles) == 0 && r.findDefaultVRAM() != nil:
		return r.convertUnsizedRequest(gpu, count, "")
	case len(profiles) == 0 || (includesWholeCards && isDeclaredUnshared):
		r.addNote(gpu.Key.Line, "%s is converted to whole cards; if they are time-sliced or under MPS, give --shared; "+
			"if they are MIG instances, write nvidia.com/mig-<profile>", gpu.Key.Value)
		return newWholeCardLimits(count)
	case len(profiles) == 1 && !includesWholeCards:
		return r.convertSingleStrategyInstances(gpu, profiles[0], count)
	default:
		meanings := strings.Join(profiles, ", ")
		if includesWholeCards {
			meanings = "whole cards, " + meanings
		}
		r.addError(gpu.Key.Line, "%s has different meanings on the nodes that %s can use (%s); "+
			"add a nodeSelector on %s, or write nvidia.com/mig-<profile>", gpu.Key.Value, r.ref, meanings, labelProduct)
		return nil
	}
}

// convertSingleStrategyInstances converts an nvidia.com/gpu on nodes with the MIG strategy "single", where each unit is
// an instance of profile.
func (r *requestParser) convertSingleStrategyInstances(gpu *yamledit.Entry, profile string, count int64) []limit {
	if isComputeInstanceProfile(profile) {
		r.addError(gpu.Key.Line, "%s is a %s, which is part of an instance, and Berth grants whole ones", gpu.Key.Value, profile)
		return nil
	}
	r.addNote(gpu.Key.Line, "%s is a MIG instance of %s on its nodes (MIG strategy single); "+
		"Berth creates instances on demand, so select nodes by labels that do not name a profile", gpu.Key.Value, profile)
	return []limit{newCountLimit(corev1.ResourceName(mig.ToResourceName(profile)), count)}
}

// listDistinctProfiles returns the sorted MIG profiles of units, and whether any unit has no profile.
func listDistinctProfiles(units []gpuUnit) (profiles []string, includesWholeCards bool) {
	for _, unit := range units {
		if unit.profile == "" {
			includesWholeCards = true
		} else {
			profiles = append(profiles, unit.profile)
		}
	}
	slices.Sort(profiles)
	return slices.Compact(profiles), includesWholeCards
}

// listGPUUnits returns the possible meanings of nvidia.com/gpu, from the nodes that the pod can use or else from its
// node constraints. An error means that the nodes could not be listed and that the constraints are not conclusive.
func (r *requestParser) listGPUUnits() ([]gpuUnit, error) {
	pod := decodeNodeConstraints(&r.template)
	nodes, listErr := r.cluster.ListNodes()
	if units := listUnitsOfNodes(pod, nodes); len(units) > 0 {
		return units, nil
	}
	units := listUnitsOfConstraints(pod)
	// The zero gpuUnit also results from constraints that say nothing about GPUs.
	isConclusive := len(units) > 0 && !slices.Contains(units, gpuUnit{})
	if isConclusive {
		return units, nil
	}
	return units, listErr
}

// listUnitsOfNodes returns the unit of each NVIDIA node that the node constraints of pod allow.
func listUnitsOfNodes(pod *corev1.Pod, nodes []corev1.Node) []gpuUnit {
	constraints := nodeaffinity.GetRequiredNodeAffinity(pod)
	var units []gpuUnit
	for index := range nodes {
		node := &nodes[index]
		isNVIDIA := node.Labels[labelProduct] != "" || node.Labels[labelReplicas] != ""
		if matches, _ := constraints.Match(node); matches && isNVIDIA {
			units = append(units, parseGPUUnit(node.Labels))
		}
	}
	return units
}

// listUnitsOfConstraints returns a unit for each alternative that the node constraints of pod allow.
func listUnitsOfConstraints(pod *corev1.Pod) []gpuUnit {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return []gpuUnit{parseGPUUnit(pod.Spec.NodeSelector)}
	}
	var units []gpuUnit
	for _, term := range pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		index := slices.IndexFunc(term.MatchExpressions, selectsGPUUnit)
		if index < 0 {
			units = append(units, parseGPUUnit(pod.Spec.NodeSelector))
			continue
		}
		requirement := term.MatchExpressions[index]
		for _, value := range requirement.Values {
			labels := map[string]string{requirement.Key: value}
			maps.Copy(labels, pod.Spec.NodeSelector)
			units = append(units, parseGPUUnit(labels))
		}
	}
	return units
}

// selectsGPUUnit reports whether requirement lists values of a label from which parseGPUUnit can derive a unit.
func selectsGPUUnit(requirement corev1.NodeSelectorRequirement) bool {
	return requirement.Operator == corev1.NodeSelectorOpIn && (requirement.Key == labelProduct || requirement.Key == labelMIGConfig)
}

// parseGPUUnit parses the labels of a node, or the labels that a pod requires of its node.
func parseGPUUnit(labels map[string]string) gpuUnit {
	product := labels[labelProduct]
	replicas, _ := strconv.Atoi(labels[labelReplicas])
	unit := gpuUnit{isShared: replicas > 1 || strings.HasSuffix(product, "-SHARED")}
	match := productProfilePattern.FindStringSubmatch(product)
	if product == "" {
		match = configProfilePattern.FindStringSubmatch(labels[labelMIGConfig])
	}
	if match != nil {
		unit.profile = match[1]
	}
	return unit
}

// decodeNodeConstraints returns a pod with only the nodeSelector and the node affinity of template. An invalid affinity is
// omitted.
func decodeNodeConstraints(template *kinds.PodTemplate) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: map[string]string{}}}
	for key, value := range yamledit.Entries(template.FindSpecField("nodeSelector")) {
		pod.Spec.NodeSelector[key.Value] = value.Value
	}
	if node := yamledit.Find(template.FindSpecField("affinity"), "nodeAffinity"); node != nil {
		if affinity, err := decodeNodeAffinity(node); err == nil {
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity}
		}
	}
	return pod
}

// decodeNodeAffinity converts node through JSON, because the API types have no YAML tags.
func decodeNodeAffinity(node *yaml.Node) (*corev1.NodeAffinity, error) {
	encoded, err := yamledit.ToJSON(node)
	if err != nil {
		return nil, err
	}
	var affinity corev1.NodeAffinity
	if err := json.Unmarshal(encoded, &affinity); err != nil {
		return nil, err
	}
	return &affinity, nil
}
