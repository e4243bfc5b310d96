package integration

import (
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// waitForKubeconfig waits until berth-sandbox has written its kubeconfig. exited receives the result of the process.
func waitForKubeconfig(t *testing.T, kubeconfigPath string, exited <-chan error) *rest.Config {
	for {
		if config, err := clientcmd.BuildConfigFromFlags("", kubeconfigPath); err == nil {
			return config
		}
		select {
		case err := <-exited:
			t.Fatalf("berth-sandbox exited before it wrote %s: %v", kubeconfigPath, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func TestSandboxCommandCleansUpOnSIGTERM(t *testing.T) {
	t.Parallel()
	tempDir := t.TempDir()
	kubeconfigPath := filepath.Join(tempDir, "kubeconfig")
	command := exec.Command(harness.BinaryPath("berth-sandbox"),
		"--fleet", getExamplePath("fleets/mixed.yaml"), "--kubeconfig", kubeconfigPath)
	command.Env = []string{"TMPDIR=" + tempDir, "HOME=" + tempDir}
	RequireNoError(t, command.Start())
	exited := make(chan error, 1)
	go func() {
		exited <- command.Wait()
	}()
	t.Cleanup(func() {
		_ = command.Process.Kill()
	})

	config := waitForKubeconfig(t, kubeconfigPath, exited)
	if len(config.CertData) == 0 {
		t.Error("the kubeconfig does not embed the client certificate")
	}
	kubectl := exec.Command(harness.BinaryPath("kubectl"), "--kubeconfig", kubeconfigPath, "--cache-dir", t.TempDir(),
		"wait", "--for=condition=Ready", "gpucards", "--all", "--timeout=0")
	if output, err := kubectl.CombinedOutput(); err != nil {
		t.Errorf("the cards were not Ready when the kubeconfig was written: %s", output)
	}

	RequireNoError(t, command.Process.Signal(syscall.SIGTERM))
	if err := <-exited; err != nil {
		t.Errorf("berth-sandbox failed after SIGTERM: %v", err)
	}
	remainingFiles, err := os.ReadDir(tempDir)
	RequireNoError(t, err)
	if len(remainingFiles) > 0 {
		t.Errorf("berth-sandbox did not remove %v", remainingFiles)
	}
	serverURL, err := url.Parse(config.Host)
	RequireNoError(t, err)
	if connection, err := net.Dial("tcp", serverURL.Host); err == nil {
		t.Errorf("the API server still listens on %s", connection.RemoteAddr())
	}
}

func TestSandboxCommandDoesNotOverwriteExistingKubeconfig(t *testing.T) {
	const originalContent = "clusters: [{name: production, cluster: {server: https://production.example}}]\n"
	kubeconfigPath := filepath.Join(t.TempDir(), "config")
	RequireNoError(t, os.WriteFile(kubeconfigPath, []byte(originalContent), 0o600))

	command := exec.Command(harness.BinaryPath("berth-sandbox"),
		"--fleet", getExamplePath("fleets/demo.yaml"), "--kubeconfig", kubeconfigPath)
	output, err := command.CombinedOutput()
	if err == nil {
		t.Errorf("berth-sandbox succeeded, expected an error: %s", output)
	}

	actualContent, err := os.ReadFile(kubeconfigPath)
	RequireNoError(t, err,
		CheckValue("content of the kubeconfig", string(actualContent), originalContent),
		CheckContains(string(output), "a new path"),
	)
}
