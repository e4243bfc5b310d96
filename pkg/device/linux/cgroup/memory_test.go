package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestReadRAMUsage(t *testing.T) {
	const (
		statistics = "anon 100\nfile 900\nkernel 7\nshmem 20\nanon_thp 50\nshmem_thp 10\n"
		podSlice   = "kubepods.slice/kubepods-pod1.slice"
		scope      = podSlice + "/crio-abc.scope"
	)
	testCases := map[string]struct {
		cgroupsPath       string
		limitsByDir       map[string]string
		expectedContainer device.RAMUsage
		expectedPod       device.RAMUsage
	}{
		"container and pod have limits": {
			cgroupsPath:       "/kubepods/pod1/abc",
			limitsByDir:       map[string]string{"kubepods/pod1/abc": "1000", "kubepods/pod1": "3000"},
			expectedContainer: device.RAMUsage{Limit: 1000, Unreclaimable: 120},
			expectedPod:       device.RAMUsage{Limit: 3000, Unreclaimable: 120},
		},
		"only the node's allocatable memory is limited": {
			cgroupsPath: "/kubepods/pod1/abc",
			limitsByDir: map[string]string{"kubepods/pod1/abc": "max", "kubepods/pod1": "max", "kubepods": "9000"},
		},
		"crun runs the processes in a child of the limited scope": {
			cgroupsPath:       "kubepods-pod1.slice:crio:abc",
			limitsByDir:       map[string]string{scope + "/container": "max", scope: "1000", podSlice: "3000"},
			expectedContainer: device.RAMUsage{Limit: 1000, Unreclaimable: 120},
			expectedPod:       device.RAMUsage{Limit: 3000, Unreclaimable: 120},
		},
		"cgroup has been deleted": {
			cgroupsPath: "/kubepods/pod1/abc",
			limitsByDir: map[string]string{"kubepods/pod1": "3000"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			for dir, limit := range testCase.limitsByDir {
				RequireNoError(t,
					os.MkdirAll(filepath.Join(root, dir), 0o755),
					os.WriteFile(filepath.Join(root, dir, "memory.max"), []byte(limit+"\n"), 0o644),
					os.WriteFile(filepath.Join(root, dir, "memory.stat"), []byte(statistics), 0o644),
				)
			}
			container, pod := ReadRAMUsage(root, testCase.cgroupsPath)
			RequireNoError(t,
				CheckValue("the container's usage", container, testCase.expectedContainer),
				CheckValue("the pod's usage", pod, testCase.expectedPod),
			)
		})
	}
}
