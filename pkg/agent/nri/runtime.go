package nri

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

// The names that the runtimes report.
const (
	containerdName = "containerd"
	// containerdModuleName is reported by containerd 2.0.0 to 2.0.3, which use the last element of their Go module
	// path.
	containerdModuleName = "v2"
	crioName             = "cri-o"
)

const (
	containerdSocket = "/run/containerd/containerd.sock"
	// rancherSocket is the socket of the containerd that k3s and RKE2 embed.
	rancherSocket = "/run/k3s/containerd/containerd.sock"
	crioSocket    = "/run/crio/crio.sock"
)

// runtimeInfo describes a runtime and how to reach it.
type runtimeInfo struct {
	model.Runtime
	// criSockets are the paths at which the runtime may serve CRI, most likely first.
	criSockets []string
	// omitsSandboxProcess is true if a running sandbox may have no process, as is the default in CRI-O.
	omitsSandboxProcess bool
}

// runtimeTraits is what follows from a runtime's name and version.
type runtimeTraits struct {
	injectsCDI   bool
	hasValidator bool
	criSockets   []string
	// configPatterns are the glob patterns of the configuration files, in the order in which the runtime reads them.
	configPatterns []string
	// defaultImports are the glob patterns that the runtime imports if its main file is missing or has no imports key.
	defaultImports []string
}

// detectRuntime determines the capabilities of a runtime. NRI tells a plugin only the runtime's name and version, and
// the runtime ignores any adjustment that it does not support. configPath overrides the default configuration file.
func detectRuntime(name, versionText, hostRoot, configPath string) runtimeInfo {
	info := runtimeInfo{Name: name + " " + versionText, ValidatorEnabled: metav1.ConditionUnknown}
	// runtimeVersion is nil if versionText cannot be parsed.
	runtimeVersion, _ := version.ParseGeneric(versionText)

	var traits runtimeTraits
	switch name {
	case containerdName, containerdModuleName:
		traits = getContainerdTraits(runtimeVersion, hostRoot, configPath)
	case crioName:
		traits = getCRIOTraits(runtimeVersion, configPath)
		info.omitsSandboxProcess = true
	default:
		return info
	}
	info.InjectsCDI = traits.injectsCDI
	info.criSockets = traits.criSockets
	switch {
	case traits.hasValidator:
		info.ValidatorEnabled = readValidatorSetting(hostRoot, traits.configPatterns, traits.defaultImports)
	case runtimeVersion != nil:
		// This version is known to predate the validator.
		info.ValidatorEnabled = metav1.ConditionFalse
	}
	return info
}

func getContainerdTraits(runtimeVersion *version.Version, hostRoot, configPath string) runtimeTraits {
	hasCDIBackport := isAtLeast(runtimeVersion, "1.7.30") && !isAtLeast(runtimeVersion, "2.0")
	traits := runtimeTraits{
		injectsCDI:     isAtLeast(runtimeVersion, "2.1") || hasCDIBackport,
		hasValidator:   isAtLeast(runtimeVersion, "2.2"),
		criSockets:     []string{containerdSocket, rancherSocket},
		configPatterns: []string{cmp.Or(configPath, "/etc/containerd/config.toml")},
	}
	// containerd 2.2 prints this default, but applies it only if the configuration file repeats it.
	if isAtLeast(runtimeVersion, "2.4.4") {
		traits.defaultImports = []string{"/etc/containerd/conf.d/*.toml"}
	}
	if configPath != "" {
		return traits
	}
	// The containerd of k3s and RKE2 has its own configuration file, and ignores the standard one.
	for _, distribution := range []string{"k3s", "rke2"} {
		path := "/var/lib/rancher/" + distribution + "/agent/etc/containerd/config.toml"
		if hostfs.Exists(hostRoot, path) {
			traits.configPatterns = []string{path}
			traits.criSockets = []string{rancherSocket, containerdSocket}
		}
	}
	return traits
}

func getCRIOTraits(runtimeVersion *version.Version, configPath string) runtimeTraits {
	return runtimeTraits{
		injectsCDI:     isAtLeast(runtimeVersion, "1.34"),
		hasValidator:   isAtLeast(runtimeVersion, "1.34"),
		criSockets:     []string{crioSocket},
		configPatterns: []string{cmp.Or(configPath, "/etc/crio/crio.conf"), "/etc/crio/crio.conf.d/*"},
	}
}

// isAtLeast reports whether runtimeVersion, which may be nil, is known to be minVersion or later.
func isAtLeast(runtimeVersion *version.Version, minVersion string) bool {
	return runtimeVersion != nil && runtimeVersion.AtLeast(version.MustParseGeneric(minVersion))
}
