package nvidia

import (
	"slices"
	"strings"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

// linkSeparator is between the target and the path in an argument of the hook that creates links.
const linkSeparator = "::"

func hasDeviceNode(edits *cdispec.ContainerEdits, path string) bool {
	return slices.ContainsFunc(edits.DeviceNodes, func(node *cdispec.DeviceNode) bool { return node.Path == path })
}

func hasMount(edits *cdispec.ContainerEdits, containerPath string) bool {
	return slices.ContainsFunc(edits.Mounts, func(mount *cdispec.Mount) bool { return mount.ContainerPath == containerPath })
}

// addMount adds a read-only mount, with the options that the toolkit uses.
func addMount(edits *cdispec.ContainerEdits, hostPath, containerPath string) {
	edits.Mounts = append(edits.Mounts, &cdispec.Mount{
		HostPath:      hostPath,
		ContainerPath: containerPath,
		Options:       []string{"ro", "nosuid", "nodev", "rbind", "rprivate"},
	})
}

// hasLink reports whether a hook creates a symbolic link at path.
func hasLink(edits *cdispec.ContainerEdits, path string) bool {
	for _, hook := range edits.Hooks {
		if slices.ContainsFunc(hook.Args, func(arg string) bool { return strings.HasSuffix(arg, linkSeparator+path) }) {
			return true
		}
	}
	return false
}

// addLink makes the first hook create a symbolic link at path, so that the link exists when the linker's cache is
// updated. The path of a new hook is left to cdiHookProgram.applyPath.
func addLink(edits *cdispec.ContainerEdits, target, path string) {
	if len(edits.Hooks) == 0 || edits.Hooks[0].Args[1] != createSymlinksCommand {
		hook := &cdispec.Hook{HookName: "createContainer", Args: []string{cdiHookName, createSymlinksCommand}}
		edits.Hooks = slices.Insert(edits.Hooks, 0, hook)
	}
	edits.Hooks[0].Args = append(edits.Hooks[0].Args, "--link", target+linkSeparator+path)
}

// trimLinkRoots converts the paths of the links that hooks create to paths in the container. The toolkit leaves one of
// roots in front of those that it has read from the file system.
func trimLinkRoots(hooks []*cdispec.Hook, roots ...string) {
	for _, hook := range hooks {
		for index, arg := range hook.Args {
			target, path, isLink := strings.Cut(arg, linkSeparator)
			if !isLink {
				continue
			}
			for _, root := range roots {
				path = hostfs.TrimRoot(root, path)
			}
			hook.Args[index] = target + linkSeparator + path
		}
	}
}
