package nri

import (
	"testing"

	"github.com/containerd/nri/pkg/api"

	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestIsMissingDeviceInjection(t *testing.T) {
	// Only the container "main" of tenantPod has a grant.
	tenantPod := agenttest.NewContainer("tenant", grant.Grant{VRAM: size.Gi}).Pod
	allDevices := []string{"NVIDIA_VISIBLE_DEVICES=all"}
	testCases := map[string]struct {
		pod       model.Pod
		container *api.Container
		expected  bool
	}{
		"annotated by the plugin": {
			pod:       tenantPod,
			container: &api.Container{Id: "id", Name: "main", Annotations: map[string]string{"berth.sh/handed-over": "id 0badf00d"}},
		},
		"not annotated": {
			pod:       tenantPod,
			container: &api.Container{Id: "id", Name: "main"},
			expected:  true,
		},
		"annotation of another container": {
			pod:       tenantPod,
			container: &api.Container{Id: "id", Name: "main", Annotations: map[string]string{"berth.sh/handed-over": "other 0badf00d"}},
			expected:  true,
		},
		"container without a grant": {
			pod:       tenantPod,
			container: &api.Container{Id: "id", Name: "logger", Env: []string{"NVIDIA_VISIBLE_DEVICES=void"}},
		},
		"container without a grant that requests all devices": {
			pod:       tenantPod,
			container: &api.Container{Id: "id", Name: "logger", Env: allDevices},
			expected:  true,
		},
		"pod without a grant": {
			container: &api.Container{Id: "id", Name: "main", Env: allDevices},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			RequireNoError(t, CheckValue("the result", isMissingDeviceInjection(testCase.pod, testCase.container), testCase.expected))
		})
	}
}
