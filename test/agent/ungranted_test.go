package agent

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/accesspolicy"
	"github.com/berth-sh/berth/pkg/agent/nri"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nriruntime"
)

const (
	allDevicesEnv = "NVIDIA_VISIBLE_DEVICES=all"
	noDevicesEnv  = "NVIDIA_VISIBLE_DEVICES=void"
)

// createUngrantedContainer creates a container with the environment, annotations and mounts of template in a new pod
// without a grant, and returns the container's adjustment.
func (n *testNode) createUngrantedContainer(namespace, podName string, template *api.Container) *api.ContainerAdjustment {
	n.t.Helper()
	pod := NewPod(podName, "")
	pod.Namespace = namespace
	container := nriruntime.NewContainer(n.runtime.RunPod(pod), "main", parentCgroup)
	container.Env = template.Env
	container.Annotations = template.Annotations
	container.Mounts = template.Mounts
	adjustment, err := n.runtime.CreateContainer(container)
	RequireNoError(n.t, err)
	RequireNoError(n.t, n.runtime.StartContainer(container))
	return adjustment
}

func TestDeviceRequestsWithoutGrantAreRemoved(t *testing.T) {
	node := newTestNode(t)
	node.startAgent()
	node.agent.UpdateAccessPolicy(accesspolicy.Enforce)
	// NRI marks a removal with a minus sign.
	testCases := map[string]struct {
		namespace     string
		container     *api.Container
		expectedEdits []string
	}{
		"no request":  {container: &api.Container{Env: []string{"PATH=/bin"}}},
		"driver only": {container: &api.Container{Env: []string{"NVIDIA_VISIBLE_DEVICES=none"}}},
		"CUDA image": {
			container:     &api.Container{Env: []string{allDevicesEnv}},
			expectedEdits: []string{noDevicesEnv},
		},
		"CUDA image in an exempt namespace": {namespace: "gpu-operator", container: &api.Container{Env: []string{allDevicesEnv}}},
		"CUDA image whose pod opts out":     {container: &api.Container{Env: []string{allDevicesEnv, noDevicesEnv}}},
		"CUDA image whose pod selects a card": {
			container:     &api.Container{Env: []string{allDevicesEnv, "NVIDIA_VISIBLE_DEVICES=0"}},
			expectedEdits: []string{noDevicesEnv, "berth.sh/env=void"},
		},
		"legacy image": {
			container:     &api.Container{Env: []string{"CUDA_VERSION=8.0"}},
			expectedEdits: []string{noDevicesEnv},
		},
		"CUDA version with a requirement": {container: &api.Container{Env: []string{"CUDA_VERSION=12.0", "NVIDIA_REQUIRE_CUDA=cuda>=12.0"}}},
		"CDI annotation": {
			container:     &api.Container{Annotations: map[string]string{"cdi.k8s.io/a": "nvidia.com/gpu=all"}},
			expectedEdits: []string{noDevicesEnv, "-cdi.k8s.io/a"},
		},
		"CDI annotation without a vendor": {
			container:     &api.Container{Annotations: map[string]string{"nvidia.cdi.k8s.io/a": "example.com/nic=0,all"}},
			expectedEdits: []string{noDevicesEnv, "-nvidia.cdi.k8s.io/a"},
		},
		"CDI annotation of another vendor": {container: &api.Container{Annotations: map[string]string{"cdi.k8s.io/a": "example.com/nic=0"}}},
		"volume mount": {
			container: &api.Container{Mounts: []*api.Mount{
				{Source: "/dev/null", Destination: "/var/run/nvidia-container-devices/all"},
				{Source: "/dev/null", Destination: "/var/run/nvidia-container-devices/imex/0"},
			}},
			expectedEdits: []string{noDevicesEnv, "mount -/var/run/nvidia-container-devices/all"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			podName := strings.ToLower(strings.ReplaceAll(name, " ", "-"))
			adjustment := node.createUngrantedContainer(testCase.namespace, podName, testCase.container)

			actualEdits := slices.AppendSeq(listEdits(adjustment), maps.Keys(adjustment.GetAnnotations()))
			eventCount := 0
			for _, event := range node.listEvents() {
				if event.Pod.Name == podName && event.Reason == v1alpha1.EventDeviceRequestIgnored {
					eventCount++
				}
			}
			RequireNoError(t,
				CheckValue("the edits", strings.Join(actualEdits, ", "), strings.Join(testCase.expectedEdits, ", ")),
				CheckValue("the number of events", eventCount, min(len(testCase.expectedEdits), 1)),
			)
		})
	}
}

func TestAccessPolicySurvivesAgentRestart(t *testing.T) {
	node := newTestNode(t)
	node.startAgent()
	formatCUDAImageEdits := func(podName string) string {
		return strings.Join(listEdits(node.createUngrantedContainer("default", podName, &api.Container{Env: []string{allDevicesEnv}})), ", ")
	}
	RequireNoError(t, CheckValue("the edits before any decision", formatCUDAImageEdits("first"), ""))

	node.agent.UpdateAccessPolicy(accesspolicy.Enforce)
	node.stopAgent()
	node.startAgent()
	RequireNoError(t, CheckValue("the edits after the restart", formatCUDAImageEdits("second"), noDevicesEnv))

	node.agent.UpdateAccessPolicy(accesspolicy.Allow)
	RequireNoError(t, CheckValue("the edits with another allocator", formatCUDAImageEdits("third"), ""))
}

// allDevicesPlugin is another party's NRI plugin, which requests every NVIDIA card for each container.
type allDevicesPlugin struct {
	isSynchronized chan struct{}
}

func (p allDevicesPlugin) Synchronize(context.Context, []*api.PodSandbox, []*api.Container) ([]*api.ContainerUpdate, error) {
	close(p.isSynchronized)
	return nil, nil
}

func (allDevicesPlugin) CreateContainer(
	context.Context, *api.PodSandbox, *api.Container,
) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	adjustment := &api.ContainerAdjustment{}
	adjustment.AddEnv("NVIDIA_VISIBLE_DEVICES", "all")
	return adjustment, nil, nil
}

// NRI fails the creation of a container if two plugins set one variable.
func TestDeviceRequestOfEarlierPluginIsRemoved(t *testing.T) {
	node := newTestNode(t)
	node.startAgent()
	node.agent.UpdateAccessPolicy(accesspolicy.Enforce)
	plugin := allDevicesPlugin{isSynchronized: make(chan struct{})}
	connection, err := stub.New(plugin,
		stub.WithPluginName("other"), stub.WithPluginIdx("10"), stub.WithSocketPath(node.host.Path(nri.DefaultSocket)))
	RequireNoError(t, err)
	RequireNoError(t, connection.Start(t.Context()))
	defer connection.Stop()
	<-plugin.isSynchronized

	adjustment := node.createUngrantedContainer("default", "pod", &api.Container{})

	RequireNoError(t, CheckValue("the edits", formatEdits(adjustment), noDevicesEnv+"\n"))
}
