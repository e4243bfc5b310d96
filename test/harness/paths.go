package harness

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-sh/berth/test/fixture"
)

// RepositoryRoot returns the root directory of the repository.
func RepositoryRoot() string {
	_, sourceFile, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(sourceFile), "..", "..")
}

// BinaryPath returns the path of a binary that `make build` produced. The environment variable BERTH_BIN_DIR
// overrides the directory, to test against the control plane of another Kubernetes version.
func BinaryPath(name string) string {
	if dir := os.Getenv("BERTH_BIN_DIR"); dir != "" {
		return filepath.Join(dir, name)
	}
	return filepath.Join(RepositoryRoot(), "bin", name)
}

// ChartPath returns the directory of the Helm chart.
func ChartPath() string {
	return filepath.Join(RepositoryRoot(), "manifests", "chart")
}

// FindTool returns the path, relative to bin/, and the version of a third-party binary that the Makefile pins.
func FindTool(t testing.TB, name string) (path, version string) {
	t.Helper()
	makefile, err := os.ReadFile(filepath.Join(RepositoryRoot(), "Makefile"))
	fixture.RequireNoError(t, err)
	variable := strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_VERSION"
	match := regexp.MustCompile(`(?m)^` + variable + ` +:= (\S+)`).FindSubmatch(makefile)
	if match == nil {
		t.Fatalf("the Makefile does not define %s", variable)
	}
	version = string(match[1])
	return filepath.Join("tools", name+"-"+version, name), version
}
