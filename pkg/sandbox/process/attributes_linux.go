package process

import "syscall"

// newSysProcAttr puts the child in its own process group, so that Ctrl-C reaches only the parent, which determines the
// shutdown order. The child is killed if the parent is.
func newSysProcAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
