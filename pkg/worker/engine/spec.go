package engine

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/berth-sh/berth/pkg/core/size"
)

// The parameters with which the kubelet converts CPU requests and limits for the kernel.
const (
	cpuPeriodMicroseconds   = 100_000
	minCPUQuotaMicroseconds = 1000
	cpuSharesPerCore        = 1024
	minCPUShares            = 2
	milliCPUPerCore         = 1000
)

// ContainerSpec describes a container. It has no way to request a privilege or a namespace of the host.
type ContainerSpec struct {
	Name   string
	Labels map[string]string
	Image  string
	// Command replaces the image's entrypoint and its arguments. Args alone replaces only the arguments.
	Command    []string
	Args       []string
	WorkingDir string
	Hostname   string
	// Env has entries of the form NAME=value.
	Env []string

	// User is "uid" or "uid:gid". If it is empty, the image's user applies.
	User                string
	SupplementalGroups  []string
	DroppedCapabilities []string
	IsRootReadOnly      bool

	// A zero limit means no limit.
	MilliCPURequest int64
	MilliCPULimit   int64
	MemoryLimit     size.Bytes

	BindMounts  []BindMount
	TmpfsMounts []TmpfsMount
	Devices     []Device
	// CDIDevices are fully qualified CDI device names.
	CDIDevices []string
}

// BindMount mounts a file or directory of the host.
type BindMount struct {
	Source     string
	Target     string
	IsReadOnly bool
}

// TmpfsMount mounts an empty directory in memory. A zero Size is the engine's default.
type TmpfsMount struct {
	Target string
	Size   size.Bytes
}

// Device is a device node of the host, and its path in the container.
type Device struct {
	Source string
	Target string
}

// maxLogSize is the size at which the engine discards the log of a container and begins a new one.
const maxLogSize = "64m"

// ValidateMountPath checks the source or the target of a mount. Podman joins the fields of a mount into a
// comma-separated string and parses that again, so a delimiter in one field could replace another field.
func ValidateMountPath(path string) error {
	if !filepath.IsAbs(path) || filepath.Clean(path) == "/" {
		return errors.New("must be an absolute path other than /")
	}
	if strings.ContainsAny(path, `,:="`) || strings.ContainsFunc(path, unicode.IsControl) {
		return errors.New(`must not contain a comma, a colon, an equals sign, a double quote or a control character`)
	}
	return nil
}

func (s *ContainerSpec) buildCreateOptions() client.ContainerCreateOptions {
	return client.ContainerCreateOptions{
		Name: s.Name,
		Config: &container.Config{
			Labels:     s.Labels,
			Image:      s.Image,
			Entrypoint: s.Command,
			Cmd:        s.Args,
			WorkingDir: s.WorkingDir,
			Hostname:   s.Hostname,
			Env:        s.Env,
			User:       s.User,
		},
		HostConfig: &container.HostConfig{
			// The engine's own defaults are configurable, and could be the host's namespaces.
			NetworkMode: "bridge",
			IpcMode:     container.IPCModePrivate,
			SecurityOpt: []string{"no-new-privileges"},
			// Both engines grant these two by default. NET_RAW would let a Job forge packets on the owner's network.
			CapDrop:        slices.Concat([]string{"NET_RAW", "MKNOD"}, s.DroppedCapabilities),
			GroupAdd:       s.SupplementalGroups,
			ReadonlyRootfs: s.IsRootReadOnly,
			Mounts:         s.buildMounts(),
			Resources:      s.buildResources(),
			// Docker's default keeps a log of any size on the workstation's disk.
			LogConfig: container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": maxLogSize}},
		},
	}
}

func (s *ContainerSpec) buildMounts() []mount.Mount {
	var mounts []mount.Mount
	for _, bind := range s.BindMounts {
		mounts = append(mounts, mount.Mount{Type: mount.TypeBind, Source: bind.Source, Target: bind.Target, ReadOnly: bind.IsReadOnly})
	}
	for _, tmpfs := range s.TmpfsMounts {
		options := &mount.TmpfsOptions{SizeBytes: int64(tmpfs.Size)}
		mounts = append(mounts, mount.Mount{Type: mount.TypeTmpfs, Target: tmpfs.Target, TmpfsOptions: options})
	}
	return mounts
}

func (s *ContainerSpec) buildResources() container.Resources {
	resources := container.Resources{
		CPUShares: max(minCPUShares, s.MilliCPURequest*cpuSharesPerCore/milliCPUPerCore),
		Memory:    int64(s.MemoryLimit),
		// This is the limit of memory plus swap, so the container gets no swap.
		MemorySwap: int64(s.MemoryLimit),
	}
	if s.MilliCPULimit > 0 {
		resources.CPUPeriod = cpuPeriodMicroseconds
		resources.CPUQuota = max(minCPUQuotaMicroseconds, s.MilliCPULimit*cpuPeriodMicroseconds/milliCPUPerCore)
	}
	for _, device := range s.Devices {
		resources.Devices = append(resources.Devices,
			container.DeviceMapping{PathOnHost: device.Source, PathInContainer: device.Target, CgroupPermissions: "rw"})
	}
	if len(s.CDIDevices) > 0 {
		resources.DeviceRequests = []container.DeviceRequest{{Driver: "cdi", DeviceIDs: s.CDIDevices}}
	}
	return resources
}
