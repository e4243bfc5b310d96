package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/test/fixture"
)

const testServerURL = "https://127.0.0.1:6443"

func writeSandboxKubeconfig(path string) error {
	return controlplane.WriteKubeconfig(&rest.Config{Host: testServerURL}, path)
}

func fileExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestRemoveStaleKubeconfig(t *testing.T) {
	testCases := map[string]struct {
		createFile func(path string) error
		expectKept bool
	}{
		"no file": {
			createFile: func(string) error { return nil },
		},
		"empty file": {
			createFile: func(path string) error { return os.WriteFile(path, nil, 0o600) },
		},
		"kubeconfig of an earlier sandbox": {
			createFile: writeSandboxKubeconfig,
		},
		"kubeconfig of another cluster": {
			createFile: func(path string) error {
				return os.WriteFile(path, []byte("clusters: [{name: production, cluster: {}}]"), 0o600)
			},
			expectKept: true,
		},
		"directory": {
			createFile: func(path string) error { return os.Mkdir(path, 0o700) },
			expectKept: true,
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "kubeconfig")
			fixture.RequireNoError(t, tc.createFile(path))

			err := removeStaleKubeconfig(path)

			fixture.RequireNoError(t,
				fixture.CheckValue("whether there is an error", err != nil, tc.expectKept),
				fixture.CheckValue("whether the file exists", fileExists(path), tc.expectKept),
			)
		})
	}
}

func TestRemoveKubeconfigOfServer(t *testing.T) {
	testCases := map[string]struct {
		serverURL  string
		expectKept bool
	}{
		"same sandbox":  {serverURL: testServerURL},
		"other sandbox": {serverURL: "https://127.0.0.1:7443", expectKept: true},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "kubeconfig")
			fixture.RequireNoError(t, writeSandboxKubeconfig(path))
			fixture.RequireNoError(t, removeKubeconfigOfServer(path, tc.serverURL))
			fixture.RequireNoError(t, fixture.CheckValue("whether the file exists", fileExists(path), tc.expectKept))
		})
	}
}
