// Package autoscalerchecks finds settings with which Cluster Autoscaler or Karpenter mishandles the nodes that have cards.
package autoscalerchecks

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/autoscaler"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	labelKarpenterNodePool    = "karpenter.sh/nodepool"
	labelKarpenterInitialized = "karpenter.sh/initialized"
	// initializationTimeout is far longer than Karpenter needs to initialize a healthy node.
	initializationTimeout = 15 * time.Minute
	// expendablePriorityCutoff is the default of Cluster Autoscaler's --expendable-pods-priority-cutoff.
	expendablePriorityCutoff = -10
	// unusedGPUPatch gives a node a resource that Cluster Autoscaler counts as a GPU. It reads only status.allocatable.
	unusedGPUPatch = `{"status":{"capacity":{"microsoft.com/directx":"1"},"allocatable":{"microsoft.com/directx":"1"}}}`
)

// Inputs are the objects that the checks read.
type Inputs struct {
	Objects simulate.Objects
	Pools   []v1alpha1.GPUNodePool
	// HasClusterAutoscalerStatus is true if the ConfigMap exists to which Cluster Autoscaler writes its status.
	HasClusterAutoscalerStatus bool
	// ExpiringNodeNames contains the nodes whose Karpenter NodeClaim has a finite spec.expireAfter.
	ExpiringNodeNames sets.Set[string]
	Now               time.Time
}

type checker struct {
	Inputs
	report *diagnostics.Report
	// gpuNodes are the nodes that have cards.
	gpuNodes             []*corev1.Node
	hasClusterAutoscaler bool
}

// CheckAutoscalers adds a check to report for each problem. If there is none, it adds one passed check, or none if the
// cluster shows no sign of an autoscaler.
func CheckAutoscalers(report *diagnostics.Report, inputs Inputs) {
	c := newChecker(report, inputs)
	initialCheckCount := len(report.Checks)
	c.checkGPULabels()
	if !c.hasClusterAutoscaler && len(inputs.Pools) == 0 && !slices.ContainsFunc(c.gpuNodes, isKarpenterNode) {
		return
	}
	c.checkPools()
	c.checkAdvertisedResources()
	c.checkSchedulerConfig()
	c.checkInitialization()
	c.checkExpiry()
	c.checkTenants()
	if len(report.Checks) == initialCheckCount {
		report.AddPass("autoscaler", "no known setting endangers the nodes that have cards")
	}
}

func newChecker(report *diagnostics.Report, inputs Inputs) *checker {
	c := &checker{Inputs: inputs, report: report}
	gpuNodeNames := sets.New[string]()
	for index := range inputs.Objects.Cards {
		gpuNodeNames.Insert(inputs.Objects.Cards[index].Spec.NodeName)
	}
	for index := range inputs.Objects.Nodes {
		if node := &inputs.Objects.Nodes[index]; gpuNodeNames.Has(node.Name) {
			c.gpuNodes = append(c.gpuNodes, node)
		}
	}
	c.hasClusterAutoscaler = inputs.HasClusterAutoscalerStatus || slices.ContainsFunc(inputs.Pools, func(pool v1alpha1.GPUNodePool) bool {
		return pool.Spec.Autoscaler == v1alpha1.AutoscalerClusterAutoscaler
	})
	return c
}

func isKarpenterNode(node *corev1.Node) bool {
	return node.Labels[labelKarpenterNodePool] != ""
}

// listNodeNames returns the names of the nodes with cards for which matches returns true.
func (c *checker) listNodeNames(matches func(*corev1.Node) bool) []string {
	var names []string
	for _, node := range c.gpuNodes {
		if matches(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

// describeObjects returns "node a" or "node a and 2 other nodes". names must not be empty.
func describeObjects(noun string, names []string) string {
	description := noun + " " + slices.Min(names)
	if len(names) > 1 {
		description += " and " + display.FormatCount(len(names)-1, "other "+noun)
	}
	return description
}

// checkGPULabels finds the nodes that Cluster Autoscaler counts as unready, because they have a cloud provider's GPU
// label and none of the device plugins' resources.
func (c *checker) checkGPULabels() {
	providerLabels := []string{
		"cloud.google.com/gke-accelerator", "kubernetes.azure.com/accelerator",
		"k8s.amazonaws.com/accelerator", "cluster-api/accelerator",
	}
	for _, label := range providerLabels {
		nodeNames := c.listNodeNames(func(node *corev1.Node) bool {
			_, hasLabel := node.Labels[label]
			return hasLabel && !isKarpenterNode(node) && !hasVendorGPU(node)
		})
		if len(nodeNames) == 0 {
			continue
		}
		finding := fmt.Sprintf("Cluster Autoscaler counts %s as unready, for the label %s without a device plugin's GPUs, "+
			"and stops scaling once too many nodes are unready", describeObjects("node", nodeNames), label)
		nextStep := fmt.Sprintf("remove the label %s from the node group and its nodes; if the provider enforces it, have each new node run "+
			"kubectl patch node NODE --subresource=status -p '%s'", label, unusedGPUPatch)
		if c.hasClusterAutoscaler {
			c.report.AddFailure("GPU label", finding, nextStep)
		} else {
			c.report.AddWarning("GPU label", "if it is enabled, "+finding, nextStep)
		}
	}
}

// hasVendorGPU reports whether node has one of the resources that satisfy Cluster Autoscaler's check.
func hasVendorGPU(node *corev1.Node) bool {
	names := []corev1.ResourceName{"nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/xe", "habana.ai/gaudi", "microsoft.com/directx"}
	return slices.ContainsFunc(names, func(name corev1.ResourceName) bool {
		quantity := node.Status.Allocatable[name]
		return !quantity.IsZero()
	})
}

func (c *checker) checkAdvertisedResources() {
	if nodeNames := c.listNodeNames(autoscaler.AdvertisesBerthResource); len(nodeNames) > 0 {
		finding := "a berth.sh resource is allocatable on " + describeObjects("node", nodeNames) +
			", so an autoscaler sees the sum over the cards as one card"
		c.report.AddFailure("resources", finding, "remove the berth.sh resources from the nodes' status, and request nodes with a GPUNodePool")
	}
}

// checkSchedulerConfig finds a Cluster Autoscaler with its own scheduler configuration, whose content is not readable.
func (c *checker) checkSchedulerConfig() {
	const flag = "--scheduler-config-file"
	for index := range c.Objects.Pods {
		pod := &c.Objects.Pods[index]
		for _, container := range pod.Spec.Containers {
			commandLine := strings.Join(slices.Concat(container.Command, container.Args), " ")
			if strings.Contains(path.Base(container.Image), "cluster-autoscaler") && strings.Contains(commandLine, flag) {
				finding := fmt.Sprintf("pod %s/%s has %s; if that file ignores berth.sh resources, tenants are evicted toward nodes "+
					"that cannot run them", pod.Namespace, pod.Name, flag)
				c.report.AddWarning("simulation", finding, "check that ignoredResourceGroups and ignoredResources do not name berth.sh")
				return
			}
		}
	}
}

func (c *checker) checkInitialization() {
	nodeNames := c.listNodeNames(func(node *corev1.Node) bool {
		isOverdue := c.Now.Sub(node.CreationTimestamp.Time) > initializationTimeout
		return isKarpenterNode(node) && node.Labels[labelKarpenterInitialized] != "true" && isOverdue
	})
	if len(nodeNames) > 0 {
		finding := "Karpenter has not initialized " + describeObjects("node", nodeNames) + ", and does not consolidate such a node"
		c.report.AddWarning("NodeClaims", finding, "see kubectl describe nodeclaims, and remove berth.sh resources from any NodeOverlay")
	}
}

func (c *checker) checkExpiry() {
	nodeNames := c.listNodeNames(func(node *corev1.Node) bool { return c.ExpiringNodeNames.Has(node.Name) })
	if len(nodeNames) > 0 {
		finding := "Karpenter will drain " + describeObjects("node", nodeNames) + " at expireAfter, even if the tenants fit no other node"
		c.report.AddWarning("expiry", finding, "set spec.template.spec.expireAfter of the NodePool to Never, and replace its nodes")
	}
}

// checkTenants finds the tenants that do not keep an autoscaler from removing their node.
func (c *checker) checkTenants() {
	unprotectedNodeNames := sets.New(c.listNodeNames(func(node *corev1.Node) bool {
		return node.Annotations[autoscaler.AnnotationScaleDownDisabled] != "true"
	})...)
	var nodeLocalPods, expendablePods []string
	for index := range c.Objects.Pods {
		pod := &c.Objects.Pods[index]
		tenant := state.ParseBoundAllocation(pod)
		switch {
		case tenant == nil:
		case autoscaler.IsNodeLocal(pod):
			nodeLocalPods = append(nodeLocalPods, pod.Namespace+"/"+pod.Name)
		case c.hasClusterAutoscaler && tenant.Priority < expendablePriorityCutoff && unprotectedNodeNames.Has(tenant.NodeName):
			expendablePods = append(expendablePods, pod.Namespace+"/"+pod.Name)
		}
	}
	if len(nodeLocalPods) > 0 {
		finding := "an autoscaler can remove a node in spite of " + describeObjects("tenant", nodeLocalPods) + ", as for any pod of a DaemonSet"
		c.report.AddWarning("DaemonSets", finding, "run a workload that must keep its node as a Deployment or StatefulSet")
	}
	if len(expendablePods) > 0 {
		finding := fmt.Sprintf("Cluster Autoscaler ignores %s, for a priority below %d on a node without %s=true",
			describeObjects("tenant", expendablePods), expendablePriorityCutoff, autoscaler.AnnotationScaleDownDisabled)
		c.report.AddWarning("expendable", finding, "raise the priority, or remove your own value of that annotation so that Berth can set it")
	}
}
