//go:build node

package worker

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-sh/berth/pkg/sandbox/process"
	"github.com/berth-sh/berth/pkg/worker/attempt"
	"github.com/berth-sh/berth/pkg/worker/engine"
	. "github.com/berth-sh/berth/test/fixture"
)

// testImage is the image of the checkpoint example. The test builds it from the machine's static BusyBox.
const testImage = "busybox:1.37"

// containersConfig keeps all of Podman's files below the directory in its first argument.
const containersConfig = `
[containers]
default_ulimits = []
log_driver = "k8s-file"

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
hooks_dir = ["%[1]s/hooks"]
lock_type = "file"
tmp_dir = "%[1]s/tmp"

[network]
network_backend = "cni"
network_config_dir = "%[1]s/networks"
`

// networkConfig is Podman's default network without the firewall rules, which the tests' network namespace does not need.
const networkConfig = `{"cniVersion": "0.4.0", "name": "podman", "plugins": [
  {"type": "bridge", "bridge": "podman0", "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16"}]]}}
]}`

// hookConfig makes Podman run cgroupHook, which is in the directory of its argument, before each container starts.
const hookConfig = `{"version": "1.0.0", "hook": {"path": "%s/cgroup-hook"}, "when": {"always": true}, "stages": ["prestart"]}`

// cgroupHook does for a fake host what the kernel does for a real one: it gives a new container's cgroup its dmem files.
// A container belongs to the host from which its devices and its budget file are mounted.
const cgroupHook = `#!/bin/sh
IFS= read -r state
id=${state#*'"id":"'}
bundle=${state#*'"bundle":"'}
IFS= read -r config <"${bundle%%\"*}/config.json"
host=${config%%/run/berth/*}
cgroups=${host##*\"}/sys/fs/cgroup/libpod_parent
[ ! -d "$cgroups/template" ] || cp -r "$cgroups/template" "$cgroups/libpod-${id%%\"*}"
`

// podman is a Podman service with its own socket and storage.
type podman struct {
	dir     string
	address string
	client  *client.Client
}

// startPodman runs Podman, with testImage in its storage, until the test ends.
func startPodman(t testing.TB) *podman {
	t.Helper()
	if os.Getenv("BERTH_NODE_SCRATCH") == "" {
		t.Fatal("Run this test with make test-worker, which gives it namespaces of its own.")
	}
	binaryPath, err := exec.LookPath("podman")
	if err != nil {
		t.Fatalf("Install the package podman: %v", err)
	}
	// hack/in-node-namespaces.sh removes the directory after the storage's mounts have ended with their namespace.
	dir, err := os.MkdirTemp("", "podman")
	RequireNoError(t, err)
	p := &podman{dir: dir, address: "unix://" + filepath.Join(dir, "socket")}
	for name, content := range map[string]string{
		"containers.conf":          fmt.Sprintf(containersConfig, dir),
		"networks/podman.conflist": networkConfig,
		"cgroup-hook":              cgroupHook,
		"hooks/cgroup.json":        fmt.Sprintf(hookConfig, dir),
	} {
		path := filepath.Join(dir, name)
		RequireNoError(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755))
	}
	RequireNoError(t, os.Setenv("CONTAINERS_CONF", filepath.Join(dir, "containers.conf")))
	storageFlags := []string{"--root", filepath.Join(dir, "storage"), "--runroot", filepath.Join(dir, "run")}

	imageName, err := engine.NormalizeImageName(testImage)
	RequireNoError(t, err)
	buildImage := `mkdir -p image/bin image/tmp && cp "$(command -v busybox)" image/bin &&
		for applet in $(busybox --list); do [ -e image/bin/$applet ] || ln -s busybox image/bin/$applet; done &&
		tar -C image -c . | podman "$@" import - ` + imageName
	command := exec.Command("sh", append([]string{"-c", buildImage, "sh"}, storageFlags...)...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("building the image: %v\n%s", err, output)
	}

	service, err := process.Runner{Dir: dir}.Start(binaryPath, append(storageFlags, "system", "service", "--time=0", p.address)...)
	RequireNoError(t, err)
	t.Cleanup(service.Kill)
	p.client, err = client.New(client.WithHost(p.address))
	RequireNoError(t, err)
	WaitUntil(t, func() error {
		_, err := p.client.ServerVersion(t.Context(), client.ServerVersionOptions{})
		return err
	})
	return p
}

// listContainers returns the worker's containers, running or not.
func (w *workstation) listContainers() []container.Summary {
	w.t.Helper()
	filters := client.Filters{}.Add("label", attempt.LabelWorker+"="+w.name)
	var result client.ContainerListResult
	// Podman fails to list while it removes a container.
	WaitUntil(w.t, func() (err error) {
		result, err = w.podman.client.ContainerList(w.t.Context(), client.ContainerListOptions{All: true, Filters: filters})
		return err
	})
	return result.Items
}

// inspectContainer returns the only container of a Job.
func (w *workstation) inspectContainer(jobName string) container.InspectResponse {
	w.t.Helper()
	for _, summary := range w.listContainers() {
		if strings.Contains(summary.Names[0], "_"+jobName+"_") {
			result, err := w.podman.client.ContainerInspect(w.t.Context(), summary.ID, client.ContainerInspectOptions{})
			RequireNoError(w.t, err)
			return result.Container
		}
	}
	w.t.Fatalf("Job %s has no container", jobName)
	return container.InspectResponse{}
}

func (w *workstation) waitForContainerCount(expected int) {
	w.t.Helper()
	WaitUntil(w.t, func() error { return CheckValue("container count", len(w.listContainers()), expected) })
}
