package cards

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/pkg/agent/containeredits"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
	"github.com/berth-sh/berth/pkg/worker/engine"
)

// Container is a running container of a Job.
type Container struct {
	// Pod has the Job's namespace and name, and the grants of the container.
	Pod model.Pod
	ID  string
	// Cgroup is the result of ReadCgroup.
	Cgroup string
	// DeviceChecksum is the result of InjectCards.
	DeviceChecksum string
}

func (c *Container) convert() model.Container {
	return model.Container{ID: c.ID, Name: c.Pod.Record.Grants[0].Container, Cgroup: c.Cgroup, DeviceChecksum: c.DeviceChecksum}
}

// ReadCgroup returns the cgroup v2 path of a process, or "" if the process has exited.
func ReadCgroup(pid int) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	for line := range strings.Lines(string(content)) {
		if path, isUnified := strings.CutPrefix(line, "0::"); isUnified {
			return strings.TrimSpace(path)
		}
	}
	return ""
}

// Connect puts the cards into service. running has the containers that an earlier process of the worker started. It must
// be called once, before InjectCards.
func (m *Manager) Connect(ctx context.Context, containerEngine *engine.Engine, description engine.Description, running []Container) {
	var runningPods []model.RunningPod
	for _, container := range running {
		runningPods = append(runningPods, model.RunningPod{Pod: container.Pod, Containers: []model.Container{container.convert()}})
	}
	runtime := model.Runtime{Name: description.Name, InjectsCDI: description.InjectsCDI, StopContainer: containerEngine.StopContainer}
	m.agent.RuntimeConnected(ctx, runtime, runningPods)
}

// InjectCards validates the grants of pod, and adds their devices, mounts and variables to spec. The pod occupies its
// cards until Release. imageEnv is the environment of the container's image.
func (m *Manager) InjectCards(ctx context.Context, pod model.Pod, spec *engine.ContainerSpec, imageEnv []string) (deviceChecksum string, err error) {
	edits, err := m.agent.ContainerCreating(ctx, pod, pod.Record.Grants[0].Container)
	if err != nil {
		return "", err
	}
	addedEnv := edits.PoolLimits.BuildFrameworkEnv(slices.Concat(imageEnv, spec.Env))
	setEnv(spec, addedEnv)
	setEnv(spec, edits.Env)

	spec.CDIDevices = edits.CDIDevices
	if err := m.addDeviceNodes(spec, edits.DeviceNodes); err != nil {
		return "", err
	}
	readOnlyMounts := map[string]string{}
	maps.Copy(readOnlyMounts, edits.ReadOnlyMounts)
	if len(edits.ByPathLinks) > 0 {
		readOnlyMounts[containeredits.ByPathDir], err = containeredits.CreateByPathSource(m.opts.HostRoot, edits.ByPathLinks)
		if err != nil {
			return "", fmt.Errorf("creating the by-path links: %w", err)
		}
	}
	for target, source := range readOnlyMounts {
		spec.BindMounts = append(spec.BindMounts, engine.BindMount{Source: hostfs.Resolve(m.opts.HostRoot, source), Target: target, IsReadOnly: true})
	}
	return edits.DeviceChecksum, nil
}

// setEnv adds variables to spec, and replaces those with the same names.
func setEnv(spec *engine.ContainerSpec, variables map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		spec.Env = slices.DeleteFunc(spec.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		spec.Env = append(spec.Env, name+"="+variables[name])
	}
}

// addDeviceNodes adds nodes to spec. The engine copies each from the host, with its owner and mode, so the container also
// joins the group that may open it.
func (m *Manager) addDeviceNodes(spec *engine.ContainerSpec, nodes []device.Node) error {
	for _, node := range nodes {
		// An alias such as containeredits.RenderPath follows the node that has the same number and exists on the host.
		originalIndex := slices.IndexFunc(nodes, func(other device.Node) bool { return other.Major == node.Major && other.Minor == node.Minor })
		source := hostfs.Resolve(m.opts.HostRoot, nodes[originalIndex].Path)
		var status unix.Stat_t
		if err := unix.Stat(source, &status); err != nil {
			return fmt.Errorf("reading the group of %s: %w", source, err)
		}
		spec.Devices = append(spec.Devices, engine.Device{Source: source, Target: node.Path})
		if groupID := strconv.Itoa(int(status.Gid)); status.Gid != 0 && !slices.Contains(spec.SupplementalGroups, groupID) {
			spec.SupplementalGroups = append(spec.SupplementalGroups, groupID)
		}
	}
	return nil
}

// ApplyCaps limits a container that has just started to its budget. The Engine API has no step between the creation of
// a container's cgroup and the start of its process.
func (m *Manager) ApplyCaps(ctx context.Context, container Container) {
	m.agent.ContainerStarting(ctx, container.Pod, container.convert())
}

// Release frees the cards of a pod whose container does not run.
func (m *Manager) Release(ctx context.Context, pod model.Pod) {
	m.agent.SandboxRemoved(ctx, pod)
}
