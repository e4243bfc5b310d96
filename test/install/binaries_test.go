package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// planScript runs the plugin in the current directory on the examples, which needs no cluster.
const planScript = `./kubectl-berth plan --fleet "$ROOT/manifests/examples/fleets/demo.yaml" \
	-f "$ROOT/manifests/examples/workloads/home-lab.yaml"`

// runScript runs a bash script in dir with $ROOT set to the repository's root, and returns its combined output.
func runScript(t *testing.T, dir, script string, extraEnv ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	command.Dir = dir
	command.Env = slices.Concat(os.Environ(), extraEnv,
		[]string{"ROOT=" + harness.RepositoryRoot(), "KUBECONFIG=/dev/null"})
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("running %q: %v\n%s", script, err, output)
	}
	return string(output)
}

func TestGoInstallBuildsWorkingBinaries(t *testing.T) {
	t.Parallel()
	// Commit the source to a local repository, which git then uses in place of the module's remote.
	repositoryDir := t.TempDir()
	commit := strings.TrimSpace(runScript(t, repositoryDir, `
		cp -R "$ROOT"/{go.mod,go.sum,apis,cmd,config,pkg} .
		git init -q
		git add .
		git -c user.name=test -c user.email=test@example.com commit -qm test
		git rev-parse HEAD`))
	binDir := t.TempDir()
	const packages = "github.com/berth-sh/berth/cmd/{kubectl-berth,berth-scheduler,berth-controller,berth-agent}"
	runScript(t, binDir, "go install -ldflags='-s -w' "+packages+"@"+commit,
		"GOBIN="+binDir,
		"GOPRIVATE=github.com/berth-sh",
		"GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+repositoryDir+".insteadOf",
		"GIT_CONFIG_VALUE_0=https://github.com/berth-sh/berth",
	)

	RequireNoError(t, CheckContains(runScript(t, binDir, "./kubectl-berth version"), commit[:12]))
	RequireNoError(t, CheckContains(runScript(t, binDir, "./berth-agent --help"), "--host-root"))
	RequireNoError(t, CheckContains(runScript(t, binDir, planScript), "3 of 3 pods placed"))

	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		RequireNoError(t, os.Symlink(harness.BinaryPath(name), filepath.Join(binDir, name)))
	}
	c := harness.StartCluster(t, singleCardFleet, func(options *sandbox.Options) {
		options.BinDir = binDir
	})
	c.CreateAndWaitForRunning(NewPod("pod", "vram=1Gi"))
}

// krewManifest has the fields of a krew plugin manifest that the test reads.
type krewManifest struct {
	Spec struct {
		Version   string
		Platforms []struct {
			URI    string
			SHA256 string
			Bin    string
		}
	}
}

func TestDistArchiveMatchesKrewManifest(t *testing.T) {
	t.Parallel()
	const baseURL = "https://example.com/berth/"
	distDir := t.TempDir()
	// With cgo enabled, the script reuses the build cache of `make build`.
	runScript(t, distDir, `"$ROOT/hack/dist.sh" . `+baseURL+" "+runtime.GOOS+"/"+runtime.GOARCH, "CGO_ENABLED=1")
	runScript(t, distDir, "sha256sum --check checksums.txt")

	content, err := os.ReadFile(filepath.Join(distDir, "berth.yaml"))
	RequireNoError(t, err)
	var manifest krewManifest
	RequireNoError(t, yaml.Unmarshal(content, &manifest))
	_, err = version.ParseSemantic(manifest.Spec.Version)
	RequireNoError(t, err)

	platform := manifest.Spec.Platforms[0]
	archivePath := filepath.Join(distDir, strings.TrimPrefix(platform.URI, baseURL))
	installDir := t.TempDir()
	RequireNoError(t, CheckContains(runScript(t, installDir, "sha256sum "+archivePath), platform.SHA256))
	runScript(t, installDir, "tar -xzf "+archivePath+"; test -x "+platform.Bin)
	RequireNoError(t, CheckContains(runScript(t, installDir, "./kubectl_complete-berth con"), "convert"))
	RequireNoError(t, CheckContains(runScript(t, installDir, planScript), "3 of 3 pods placed"))

	workerScript := "tar -xzf " + distDir + `/berth-worker_*.tar.gz; test -f berth-worker.service
		echo "stateDirectory: $PWD/state" >>worker.yaml; ./berth-worker pause --config worker.yaml`
	RequireNoError(t, CheckContains(runScript(t, t.TempDir(), workerScript), "Paused."))
}
