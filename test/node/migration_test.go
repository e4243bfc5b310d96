//go:build node

package node

import (
	"context"
	"net"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	pluginResource   = "nvidia.com/gpu"
	pluginSocketName = "test-gpu.sock"
	// pluginVariable is set in a container that got its device from the device plugin.
	pluginVariable = "ALLOCATED_BY_DEVICE_PLUGIN"
)

// devicePlugin advertises one device.
type devicePlugin struct {
	deviceplugin.UnimplementedDevicePluginServer
}

func (devicePlugin) GetDevicePluginOptions(context.Context, *deviceplugin.Empty) (*deviceplugin.DevicePluginOptions, error) {
	return &deviceplugin.DevicePluginOptions{}, nil
}

func (devicePlugin) ListAndWatch(_ *deviceplugin.Empty, stream deviceplugin.DevicePlugin_ListAndWatchServer) error {
	devices := []*deviceplugin.Device{{ID: "gpu-0", Health: deviceplugin.Healthy}}
	if err := stream.Send(&deviceplugin.ListAndWatchResponse{Devices: devices}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (devicePlugin) Allocate(_ context.Context, request *deviceplugin.AllocateRequest) (*deviceplugin.AllocateResponse, error) {
	response := &deviceplugin.AllocateResponse{}
	for range request.GetContainerRequests() {
		allocation := &deviceplugin.ContainerAllocateResponse{Envs: map[string]string{pluginVariable: "true"}}
		response.ContainerResponses = append(response.ContainerResponses, allocation)
	}
	return response, nil
}

// startDevicePlugin registers a devicePlugin with the kubelet, and returns a function that stops the plugin.
func startDevicePlugin(n *testNode) (stop func()) {
	listener, err := net.Listen("unix", filepath.Join(deviceplugin.DevicePluginPath, pluginSocketName))
	n.RequireNoError(err)
	server := grpc.NewServer()
	deviceplugin.RegisterDevicePluginServer(server, devicePlugin{})
	go server.Serve(listener) //nolint:errcheck // Serve returns when the server is stopped.
	n.t.Cleanup(server.Stop)

	connection, err := grpc.NewClient("unix://"+deviceplugin.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	n.RequireNoError(err)
	registration := &deviceplugin.RegisterRequest{Version: deviceplugin.Version, Endpoint: pluginSocketName, ResourceName: pluginResource}
	_, err = deviceplugin.NewRegistrationClient(connection).Register(n.Context(), registration)
	n.RequireNoError(err, connection.Close())
	return server.Stop
}

// testMigrationFromDevicePlugin follows docs/tasks/unchanged-workloads.md. It needs a Ready NVIDIA card with 4Gi free.
func testMigrationFromDevicePlugin(n *testNode) {
	const cardName = "node1-0000-18-00-0"
	stopPlugin := startDevicePlugin(n)
	n.WaitForCardCondition(cardName, v1alpha1.ConditionReady, "False", "OtherAllocator")
	pod := newRunnablePod("chart", pluginResource+"=1", UseDefaultScheduler)
	n.CreateDeployment(pod)
	var oldPods []corev1.Pod
	n.WaitUntil(func() error {
		oldPods = n.ListPods(client.MatchingLabels{"app": "chart"})
		return CheckValue("count of replicas", len(oldPods), 1)
	})
	oldPod := oldPods[0]
	n.waitForScriptOutput(oldPod.Name, "env", pluginVariable)

	n.RunKubectl("annotate", "namespace", "default", v1alpha1.AnnotationDefaultVRAM+"=4Gi")
	n.RunKubectl("label", "namespace", "default", v1alpha1.LabelRewriteRequests+"=true")
	stopPlugin()
	// The kubelet keeps the resource on the node, with an allocatable amount of 0.
	n.WaitForCardCondition(cardName, v1alpha1.ConditionReady, "True")
	n.waitForScriptOutput(oldPod.Name, "env", pluginVariable)

	n.DeletePod(oldPod.Name)
	newPod := n.WaitForReadyReplica("chart")
	environment := n.waitForScriptOutput(newPod.Name, inspectNVIDIAScript, "BERTH_VRAM_BYTES=4294967296", "libcuda.so.")
	n.RequireNoError(CheckNotContains(environment, pluginVariable))
	n.RequireEqual("original requests", newPod.Annotations[v1alpha1.AnnotationOriginalRequests], "main: nvidia.com/gpu=1")
	n.WaitForOutput("get deployment/chart -o jsonpath=generation={.metadata.generation},{..limits}", `generation=1,{"nvidia.com/gpu":"1"}`)
}
