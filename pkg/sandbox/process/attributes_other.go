//go:build unix && !linux

package process

import "syscall"

// newSysProcAttr puts the child in its own process group, so that Ctrl-C reaches only the parent, which determines the
// shutdown order.
func newSysProcAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
