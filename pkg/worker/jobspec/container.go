package jobspec

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/worker/config"
	"github.com/berth-sh/berth/pkg/worker/engine"
)

// ContainerInputs are the values besides the Job from which a container is built.
type ContainerInputs struct {
	Config *config.Config
	// Environment is the result of ResolveEnvironment.
	Environment map[string]string
	Image       engine.Image
	// EmptyDirRoot has a subdirectory for each name that ListEmptyDirNames returns.
	EmptyDirRoot string
}

// CheckVolumes returns an error if the pod has a persistentVolumeClaim volume whose name workerConfig does not map.
func (s *Spec) CheckVolumes(workerConfig *config.Config) error {
	for index, volume := range s.Pod.Spec.Volumes {
		if _, isMapped := workerConfig.FindVolume(volume.Name); volume.PersistentVolumeClaim != nil && !isMapped {
			return fmt.Errorf("%s.volumes[%d]: the worker's configuration maps no directory to the volume name %q", podPath, index, volume.Name)
		}
	}
	return nil
}

// ListEmptyDirNames returns the names of the emptyDir volumes that are stored on disk.
func (s *Spec) ListEmptyDirNames() []string {
	var names []string
	for _, volume := range s.Pod.Spec.Volumes {
		if volume.EmptyDir != nil && !isInMemory(&volume) {
			names = append(names, volume.Name)
		}
	}
	return names
}

// BuildContainer returns the Job's container, without its name, labels and cards. CheckVolumes must have succeeded.
func (s *Spec) BuildContainer(inputs ContainerInputs) (*engine.ContainerSpec, error) {
	container := s.Container()
	result := &engine.ContainerSpec{
		Image:           s.Image,
		WorkingDir:      container.WorkingDir,
		Hostname:        cmp.Or(s.Pod.Spec.Hostname, s.Pod.Name),
		Command:         expandAll(container.Command, inputs.Environment),
		Args:            expandAll(container.Args, inputs.Environment),
		MilliCPURequest: container.Resources.Requests.Cpu().MilliValue(),
		MilliCPULimit:   container.Resources.Limits.Cpu().MilliValue(),
		MemoryLimit:     size.FromQuantity(container.Resources.Limits.Memory()),
	}
	for _, name := range slices.Sorted(maps.Keys(inputs.Environment)) {
		result.Env = append(result.Env, name+"="+inputs.Environment[name])
	}
	for _, mount := range container.VolumeMounts {
		addMount(result, mount, s.findVolume(mount.Name), inputs)
	}
	if err := s.applySecurityContext(result, inputs.Image); err != nil {
		return nil, err
	}
	return result, nil
}

func expandAll(texts []string, environment map[string]string) []string {
	var expanded []string
	for _, text := range texts {
		expanded = append(expanded, expandReferences(text, environment))
	}
	return expanded
}

func addMount(result *engine.ContainerSpec, mount corev1.VolumeMount, volume *corev1.Volume, inputs ContainerInputs) {
	if isInMemory(volume) {
		sizeLimit := cmp.Or(size.FromQuantity(volume.EmptyDir.SizeLimit), result.MemoryLimit)
		result.TmpfsMounts = append(result.TmpfsMounts, engine.TmpfsMount{Target: mount.MountPath, Size: sizeLimit})
		return
	}
	bind := engine.BindMount{Source: filepath.Join(inputs.EmptyDirRoot, volume.Name), Target: mount.MountPath, IsReadOnly: mount.ReadOnly}
	if claim := volume.PersistentVolumeClaim; claim != nil {
		mapping, _ := inputs.Config.FindVolume(volume.Name)
		bind.Source = mapping.Path
		bind.IsReadOnly = mount.ReadOnly || claim.ReadOnly || mapping.ReadOnly
	}
	result.BindMounts = append(result.BindMounts, bind)
}

// applySecurityContext applies the container's security context, and the pod's for each field that it does not set.
func (s *Spec) applySecurityContext(result *engine.ContainerSpec, image engine.Image) error {
	podContext := ptr.Deref(s.Pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	containerContext := ptr.Deref(s.Container().SecurityContext, corev1.SecurityContext{})
	result.IsRootReadOnly = ptr.Deref(containerContext.ReadOnlyRootFilesystem, false)
	for _, capability := range ptr.Deref(containerContext.Capabilities, corev1.Capabilities{}).Drop {
		result.DroppedCapabilities = append(result.DroppedCapabilities, string(capability))
	}
	for _, groupID := range podContext.SupplementalGroups {
		result.SupplementalGroups = append(result.SupplementalGroups, strconv.FormatInt(groupID, 10))
	}

	user, _, _ := strings.Cut(image.User, ":")
	user = cmp.Or(user, "0")
	if userID := cmp.Or(containerContext.RunAsUser, podContext.RunAsUser); userID != nil {
		user = strconv.FormatInt(*userID, 10)
		result.User = user
	}
	if groupID := cmp.Or(containerContext.RunAsGroup, podContext.RunAsGroup); groupID != nil {
		result.User = fmt.Sprintf("%s:%d", user, *groupID)
	}
	if ptr.Deref(cmp.Or(containerContext.RunAsNonRoot, podContext.RunAsNonRoot), false) {
		if userID, err := strconv.ParseInt(user, 10, 32); err != nil || userID <= 0 {
			return fmt.Errorf("securityContext.runAsNonRoot is true, but the container's user %q is not a positive number; set runAsUser", user)
		}
	}
	return nil
}
