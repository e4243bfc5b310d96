package cgroup_test

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
)

// FuzzResolvePath checks that no cgroups path of a container resolves to the cgroup mount itself, or to a path outside it.
func FuzzResolvePath(f *testing.F) {
	for _, cgroupsPath := range []string{"/kubepods/pod1/a", "kubepods-pod1.slice:cri-containerd:a", "../a", "a.slice:/../..:/"} {
		f.Add(cgroupsPath)
	}
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, cgroupsPath string) {
		// The path of a missing directory is returned together with the error.
		directory, _ := cgroup.ResolvePath(root, cgroupsPath)
		if directory != "" && (!strings.HasPrefix(directory, root+"/") || strings.Contains(directory+"/", "/../")) {
			t.Fatalf("%q resolves to %q, expected a directory below %s", cgroupsPath, directory, root)
		}
	})
}
