package workload

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// fingerprintLength is the number of SHA-256 bytes in a fingerprint.
const fingerprintLength = 8

// fingerprintInput is hashed as JSON. Renaming or reordering its fields would reset every WorkingSet's history.
type fingerprintInput struct {
	Containers []corev1.Container
	Volumes    []string
}

// ComputeFingerprint returns a hash of what a container of pod runs. The hash covers the init containers and the
// configuration that may select the container's model. It omits resources, labels, sidecars and other app containers.
func ComputeFingerprint(pod *corev1.Pod, containerName string) string {
	var input fingerprintInput
	for index := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[index]
		isSidecar := container.RestartPolicy != nil
		if container.Name == containerName || !isSidecar {
			input.addContainer(container, pod.Spec.Volumes)
		}
	}
	for index := range pod.Spec.Containers {
		container := &pod.Spec.Containers[index]
		if container.Name == containerName {
			input.addContainer(container, pod.Spec.Volumes)
		}
	}
	encoded, _ := json.Marshal(input) // Marshal cannot fail for API types.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:fingerprintLength])
}

// addContainer adds a container, and the ConfigMaps, Secrets and images that it mounts.
func (f *fingerprintInput) addContainer(container *corev1.Container, podVolumes []corev1.Volume) {
	f.Containers = append(f.Containers, corev1.Container{
		Image:   container.Image,
		Command: container.Command,
		Args:    container.Args,
		Env:     container.Env,
		EnvFrom: container.EnvFrom,
	})
	for index := range podVolumes {
		volume := &podVolumes[index]
		if !mountsVolume(container, volume.Name) {
			continue
		}
		switch {
		case volume.ConfigMap != nil:
			f.Volumes = append(f.Volumes, volume.ConfigMap.Name)
		case volume.Secret != nil:
			f.Volumes = append(f.Volumes, volume.Secret.SecretName)
		case volume.Image != nil:
			f.Volumes = append(f.Volumes, volume.Image.Reference)
		}
	}
}

func mountsVolume(container *corev1.Container, volumeName string) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
		return mount.Name == volumeName
	})
}
