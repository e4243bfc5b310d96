package fakehost

import "fmt"

// AddProcess adds a process to /proc. containerID is empty for a process outside any container.
func (h *Host) AddProcess(pid int, command, containerID string) {
	h.t.Helper()
	h.WriteFile(fmt.Sprintf("proc/%d/comm", pid), command+"\n")
	cgroup := "/user.slice/user-1000.slice/session-1.scope"
	if containerID != "" {
		cgroup = "/kubepods.slice/cri-containerd-" + containerID + ".scope"
	}
	h.WriteFile(fmt.Sprintf("proc/%d/cgroup", pid), "0::"+cgroup+"\n")
}

// AddFileDescriptor adds a descriptor for the file target to a process. driverFDInfo is the driver's part of its fdinfo.
func (h *Host) AddFileDescriptor(pid, fd int, target, driverFDInfo string) {
	h.t.Helper()
	h.WriteFile(fmt.Sprintf("proc/%d/fdinfo/%d", pid, fd), "pos:\t0\nflags:\t0100002\n"+driverFDInfo)
	h.CreateSymlink(fmt.Sprintf("proc/%d/fd/%d", pid, fd), target)
}

// RemoveProcess removes a process from /proc.
func (h *Host) RemoveProcess(pid int) {
	h.t.Helper()
	h.RemoveAll(fmt.Sprintf("proc/%d", pid))
}
