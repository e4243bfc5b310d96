package fakehost

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// CDIHook simulates the command line of nvidia-cdi-hook in one release of the NVIDIA Container Toolkit. The commands and
// flags are those in cmd/nvidia-cdi-hook at each release's tag.
type CDIHook struct {
	flagsByCommand map[string][]string
	// toleratesUnknownCommands is true if an unknown command only causes a warning.
	toleratesUnknownCommands bool
}

// ExitError is the exit code of a simulated program that failed. As in exec.ExitError, it is -1 after a signal.
type ExitError int

func (e ExitError) Error() string {
	return fmt.Sprintf("exit status %d", int(e))
}

// ExitCode returns the exit code.
func (e ExitError) ExitCode() int {
	return int(e)
}

// NewCDIHook returns the hook of a release, such as 1.17.8.
func NewCDIHook(release string) *CDIHook {
	isAtLeast := func(minRelease string) bool {
		return version.MustParse(release).AtLeast(version.MustParse(minRelease))
	}
	flagsByCommand := map[string][]string{
		"create-symlinks": {"--link"},
		"update-ldcache":  {"--folder", "--ldconfig-path"},
	}
	if isAtLeast("1.17.5") {
		flagsByCommand["enable-cuda-compat"] = []string{"--host-driver-version"}
	}
	if isAtLeast("1.18.0") {
		flagsByCommand["disable-device-node-modification"] = nil
	}
	if isAtLeast("1.19.0") {
		flagsByCommand["enable-cuda-compat"] = []string{"--host-driver-version", "--host-cuda-version", "--cuda-compat-container-root"}
	}
	if isAtLeast("1.20.0") {
		flagsByCommand["update-application-profile"] = nil
	}
	return &CDIHook{flagsByCommand: flagsByCommand, toleratesUnknownCommands: isAtLeast("1.18.0")}
}

// Run returns the output and the error of cmd. The method has the signature of nvidia.Options.RunCDIHook.
func (h *CDIHook) Run(cmd *exec.Cmd) ([]byte, error) {
	command := cmd.Args[1]
	flags, isKnown := h.flagsByCommand[command]
	if !isKnown && h.toleratesUnknownCommands {
		return fmt.Appendf(nil, "level=warning msg=\"Unsupported CDI hook: %s\"\n", command), nil
	}
	if !isKnown {
		return fmt.Appendf(nil, "No help topic for '%s'\n", command), ExitError(3)
	}
	for _, arg := range cmd.Args[2:] {
		if arg == "--help" {
			return formatCommandHelp(command, flags), nil
		}
		flag, _, _ := strings.Cut(arg, "=")
		if strings.HasPrefix(flag, "--") && !slices.Contains(flags, flag) {
			return nil, fmt.Errorf("%s: flag provided but not defined: %s", command, flag)
		}
	}
	return nil, nil
}

func formatCommandHelp(command string, flags []string) []byte {
	help := fmt.Appendf(nil, "NAME:\n   NVIDIA CDI Hook %s - Description\n\nOPTIONS:\n", command)
	for _, flag := range flags {
		help = fmt.Appendf(help, "   %s value  Description\n", flag)
	}
	return help
}
