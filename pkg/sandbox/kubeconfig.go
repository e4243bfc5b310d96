package sandbox

import (
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
)

// removeStaleKubeconfig removes the file at path if it is empty or is the kubeconfig of an earlier sandbox. Any other
// file is an error, because it may be the kubeconfig of a real cluster.
func removeStaleKubeconfig(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("checking --kubeconfig: %w", err)
	}
	isRemovable := info.Mode().IsRegular() && (info.Size() == 0 || isSandboxKubeconfig(path))
	if !isRemovable {
		return fmt.Errorf("%s exists and is not a sandbox's kubeconfig; give --kubeconfig a new path", path)
	}
	return os.Remove(path)
}

func isSandboxKubeconfig(path string) bool {
	kubeconfig, err := clientcmd.LoadFromFile(path)
	return err == nil && len(kubeconfig.Clusters) == 1 && kubeconfig.Clusters[controlplane.ContextName] != nil
}

// removeKubeconfigOfServer removes the kubeconfig at path if it still refers to serverURL. Another sandbox may have
// replaced the file.
func removeKubeconfigOfServer(path, serverURL string) error {
	current, err := clientcmd.BuildConfigFromFlags("", path)
	if err == nil && current.Host == serverURL {
		return os.Remove(path)
	}
	return nil
}
