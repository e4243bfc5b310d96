package cluster

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

// A shell leaves an empty file if create-worker fails while its output is redirected.
func TestNewClientRejectsEmptyKubeconfig(t *testing.T) {
	path := filepath.Join(t.TempDir(), "worker.kubeconfig")
	RequireNoError(t, os.WriteFile(path, nil, 0o600))

	_, err := NewClient(Options{Kubeconfig: path})

	RequireNoError(t, CheckErrorContains(err, "is empty; replace it with the output of kubectl berth create-worker"))
}
