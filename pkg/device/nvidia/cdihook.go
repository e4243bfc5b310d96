package nvidia

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

const (
	cdiHookName = "nvidia-cdi-hook"
	// cdiHookTimeout bounds one run of the hook for its help text.
	cdiHookTimeout = 5 * time.Second
	// minShellExitCode is the lowest status with which a wrapper script reports that its program could not be run or
	// was killed.
	minShellExitCode = 126

	// Every release of the hook has these commands.
	createSymlinksCommand = "create-symlinks"
	updateLDCacheCommand  = "update-ldcache"
)

// cdiHookProgram identifies the node's nvidia-cdi-hook. The generator in the agent is usually of a newer toolkit release
// than that program, and an unknown command or flag keeps a container from starting.
type cdiHookProgram struct {
	// path is the path on the node.
	path string
	// file is nil if the program does not exist.
	file os.FileInfo
}

// findCDIHookProgram returns the nvidia-cdi-hook of a package, of the GPU Operator or of a manual installation.
func findCDIHookProgram(opts Options) (cdiHookProgram, error) {
	for _, dir := range []string{"/usr/bin", "/usr/local/nvidia/toolkit", "/usr/local/bin"} {
		path := filepath.Join(dir, cdiHookName)
		file, err := os.Stat(hostfs.Resolve(opts.HostRoot, path))
		if err == nil {
			return cdiHookProgram{path: path, file: file}, nil
		}
	}
	if opts.FallbackCDIHookPath != "" {
		return cdiHookProgram{path: opts.FallbackCDIHookPath}, nil
	}
	return cdiHookProgram{}, errors.New("nvidia-cdi-hook is not on the node; install the NVIDIA Container Toolkit")
}

// isSameFile reports whether p and other are the same unmodified file.
func (p cdiHookProgram) isSameFile(other cdiHookProgram) bool {
	if p.path != other.path {
		return false
	}
	if p.file == nil || other.file == nil {
		return p.file == nil && other.file == nil
	}
	return os.SameFile(p.file, other.file) && p.file.ModTime().Equal(other.file.ModTime())
}

// selectSupportedHooks returns the hooks whose command and flags the program has. The omitted ones add optional
// features.
func (p cdiHookProgram) selectSupportedHooks(opts Options, hooks []*cdispec.Hook) ([]*cdispec.Hook, error) {
	var supported []*cdispec.Hook
	for _, hook := range hooks {
		command := hook.Args[1]
		if command == createSymlinksCommand || command == updateLDCacheCommand {
			supported = append(supported, hook)
			continue
		}
		help, err := p.readHelp(opts, command)
		// The result is kept until the program changes, so a transient failure must not count as its answer.
		if err != nil && !isPermanentFailure(err) {
			return nil, err
		}
		if err != nil || !isDescribedByHelp(help, command, hook.Args[2:]) {
			opts.Logger.Info("Omitted a CDI hook that the node's toolkit does not support",
				"program", p.path, "args", hook.Args[1:], "err", err)
			continue
		}
		supported = append(supported, hook)
	}
	return supported, nil
}

// isPermanentFailure reports whether err would recur with the same program: the program or its interpreter is missing,
// the agent may not chroot, or the program exited with a failure status of its own.
func isPermanentFailure(err error) bool {
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EPERM) {
		return true
	}
	var exitErr interface{ ExitCode() int }
	// The exit code is -1 after a signal.
	return errors.As(err, &exitErr) && exitErr.ExitCode() > 0 && exitErr.ExitCode() < minShellExitCode
}

// readHelp returns the help text of a command. The version is of no use instead, because a hook that was built from its
// Go module reports none.
func (p cdiHookProgram) readHelp(opts Options, command string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), cdiHookTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.path, command, "--help")
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	cmd.WaitDelay = time.Second
	if filepath.Clean(opts.HostRoot) != "/" {
		// The GPU Operator's hook is a shell script that runs the real program by its path on the node.
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: opts.HostRoot}
	}
	output, err := opts.RunCDIHook(cmd)
	if err != nil {
		return "", fmt.Errorf("running %s %s --help: %w", p.path, command, errors.Join(err, ctx.Err()))
	}
	return string(output), nil
}

// isDescribedByHelp reports whether help is the help text of command, and lists every flag in args. From release 1.18,
// the hook answers an unknown command with a warning and the exit status 0.
func isDescribedByHelp(help, command string, args []string) bool {
	if !strings.Contains(help, " "+command+" - ") {
		return false
	}
	for _, arg := range args {
		flag, _, _ := strings.Cut(arg, "=")
		if strings.HasPrefix(flag, "--") && !strings.Contains(help, " "+flag+" ") {
			return false
		}
	}
	return true
}

// applyPath returns a copy of edits whose hooks run the program.
func (p cdiHookProgram) applyPath(edits cdispec.ContainerEdits) cdispec.ContainerEdits {
	var hooks []*cdispec.Hook
	for _, hook := range edits.Hooks {
		copied := *hook
		copied.Path = p.path
		hooks = append(hooks, &copied)
	}
	edits.Hooks = hooks
	return edits
}
