package integration

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// The test checks what Berth does with the manifests. It runs neither the applications nor KServe.
func TestAppExamplesAreScheduled(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: arc, cards: [arc-b580]}, {name: rtx, cards: [rtx-4090]}]").StartAudit()
	c.WaitForOutput("berth plan -f "+getExamplePath("apps"),
		"inferenceservice/embeddings 1/1 rtx-0", "kserve-container 3Gi", "4 of 4 pods placed")
	expectedGrantsByApp := map[string]string{
		"jellyfin":  firstArcCard + " 2Gi",
		"llama-cpp": firstArcCard + " 8Gi",
		"vllm":      " 16Gi",
	}
	for app, expectedGrant := range expectedGrantsByApp {
		output := c.RunKubectl("apply", "--warnings-as-errors", "-f", getExamplePath("apps/"+app+".yaml"))
		c.RequireEqual("output of kubectl apply", output, "deployment.apps/"+app+" created\n")
		c.WaitForReadyReplica(app, expectedGrant)
	}

	// Run the vLLM container's script with echo in place of vllm. The kubelet would not expand anything in the script,
	// because it refers to none of the pod's variables.
	container := c.WaitForReadyReplica("vllm").Spec.Containers[0]
	stubDir := t.TempDir()
	c.RequireNoError(os.Symlink("/bin/echo", filepath.Join(stubDir, "vllm")))
	command := exec.Command(container.Command[0], slices.Concat(container.Command[1:], container.Args)...)
	command.Env = []string{"PATH=" + stubDir + ":/usr/bin:/bin", "BERTH_VRAM_FRACTION=0.5"}
	output, err := command.CombinedOutput()
	c.RequireNoError(err)
	const expectedSuffix = "--gpu-memory-utilization 0.45\n"
	if !strings.HasSuffix(string(output), expectedSuffix) {
		t.Errorf("vllm arguments are %q, expected the suffix %q", output, expectedSuffix)
	}
}

// checkpointJob runs the command of the Job in checkpoint.yaml as a local process.
type checkpointJob struct {
	command []string
	// workDir holds the checkpoint between runs, as the Job's volume does.
	workDir string
}

// runPod returns the output lines and the exit code of one run. If evict is true, the process receives SIGTERM after
// its first line.
func (j checkpointJob) runPod(t *testing.T, stepCount int, evict bool) (lines []string, exitCode int) {
	command := exec.Command(j.command[0], j.command[1:]...)
	command.Dir = j.workDir
	command.Env = append(os.Environ(), fmt.Sprint("STEPS=", stepCount))
	stdout, err := command.StdoutPipe()
	RequireNoError(t, err)
	RequireNoError(t, command.Start())
	scanner := bufio.NewScanner(stdout)
	for scanner.Scan() {
		lines = append(lines, scanner.Text())
		if evict && len(lines) == 1 {
			RequireNoError(t, command.Process.Signal(syscall.SIGTERM))
		}
	}
	_ = command.Wait() // The caller checks the exit code.
	return lines, command.ProcessState.ExitCode()
}

func TestCheckpointExampleResumesAfterEviction(t *testing.T) {
	t.Parallel()
	manifests, err := os.ReadFile(getExamplePath("checkpoint.yaml"))
	RequireNoError(t, err)
	var jobObject batchv1.Job
	jobManifest := strings.Split(string(manifests), "\n---\n")[1]
	RequireNoError(t, yaml.UnmarshalStrict([]byte(jobManifest), &jobObject))
	job := checkpointJob{
		command: jobObject.Spec.Template.Spec.Containers[0].Command,
		workDir: t.TempDir(),
	}

	evictedLines, evictedExitCode := job.runPod(t, 100, true)
	resumedLines, resumedExitCode := job.runPod(t, 6, false)

	allLines := strings.Join(slices.Concat(evictedLines, resumedLines), ",")
	RequireNoError(t,
		CheckValue("exit code of the evicted pod", evictedExitCode, 143),
		CheckValue("exit code of the resumed pod", resumedExitCode, 0),
		CheckValue("output of both pods", allLines, "step 1,step 2,step 3,step 4,step 5,step 6"),
	)
}
