// Package gpuoperator interprets what NVIDIA's GPU Operator adds to a Node: the labels that announce maintenance of the
// driver, and the resources of the device plugin.
package gpuoperator

import "strings"

const (
	// LabelUpgradeState holds the state of a node in the Operator's upgrade controller.
	LabelUpgradeState = "nvidia.com/gpu-driver-upgrade-state"
	// LabelMIGConfig selects the configuration that the Operator's MIG manager applies to a node.
	LabelMIGConfig = "nvidia.com/mig.config"
	// MIGConfigEnabled is the configuration that turns MIG mode on and creates no instances.
	MIGConfigEnabled = "all-enabled"
	// deployLabelPrefix starts the labels that the DaemonSets of the Operator select. The driver manager and the MIG
	// manager change their values to stop those DaemonSets.
	deployLabelPrefix = "nvidia.com/gpu.deploy."
)

// Maintenance is what the Operator is doing to a node. During any Maintenance, the driver's clients must close it.
type Maintenance int32

const (
	// NoMaintenance means that the driver is in service.
	NoMaintenance Maintenance = iota
	// Draining means that the upgrade controller is removing GPU pods in order to unload the driver. The Operator
	// removes only the pods that request its own resources.
	Draining
	// RestartingDriverPod means that the upgrade controller is replacing the driver's pod. The driver is unloaded only
	// if Draining came first.
	RestartingDriverPod
	// UpgradeFailed means that the new driver pod has failed repeatedly. The pod keeps retrying.
	UpgradeFailed
	// ClientsPaused means that the driver pod is starting without the upgrade controller. The pod cordons the node if it
	// must unload the driver.
	ClientsPaused
	// ReconfiguringMIG means that the MIG manager is applying the configuration in LabelMIGConfig.
	ReconfiguringMIG
)

// ParseMaintenance returns the Maintenance that the labels of a Node announce.
func ParseMaintenance(labels map[string]string) Maintenance {
	switch labels[LabelUpgradeState] {
	case "pod-deletion-required", "drain-required":
		return Draining
	case "pod-restart-required":
		return RestartingDriverPod
	case "upgrade-failed":
		return UpgradeFailed
	}
	switch {
	case hasDeployLabel(labels, "paused-for-driver-upgrade"):
		return ClientsPaused
	case hasDeployLabel(labels, "paused-for-mig-change"):
		return ReconfiguringMIG
	default:
		return NoMaintenance
	}
}

// SelectMaintenanceLabels returns a subset of labels for which ParseMaintenance has the same result. The subset is nil
// outside maintenance, so that a cache of Nodes needs no memory for it.
func SelectMaintenanceLabels(labels map[string]string) map[string]string {
	if ParseMaintenance(labels) == NoMaintenance {
		return nil
	}
	selected := map[string]string{}
	for key, value := range labels {
		if key == LabelUpgradeState || strings.HasPrefix(key, deployLabelPrefix) {
			selected[key] = value
		}
	}
	return selected
}

// hasDeployLabel reports whether the value of any deploy label contains marker. The Operator appends the marker to a
// custom value.
func hasDeployLabel(labels map[string]string, marker string) bool {
	for key, value := range labels {
		if strings.HasPrefix(key, deployLabelPrefix) && strings.Contains(value, marker) {
			return true
		}
	}
	return false
}
