package fakehost

import (
	"fmt"
	"strings"
)

// NVIDIALibraryDir is the directory of the driver's libraries, relative to the driver root.
const NVIDIALibraryDir = "/usr/lib/x86_64-linux-gnu"

const nvidiaMajor = 195

// InstallNVIDIA creates the libraries and device nodes of a driver under driverRoot, and the hook of the NVIDIA Container
// Toolkit.
func (h *Host) InstallNVIDIA(driverRoot, version string, cardCount int) {
	h.t.Helper()
	h.installCDIHook()
	h.CreateDevice(driverRoot+"/dev/nvidiactl", nvidiaMajor, 255)
	h.CreateDevice(driverRoot+"/dev/nvidia-uvm", 510, 0)
	for minor := range cardCount {
		h.CreateDevice(fmt.Sprintf("%s/dev/nvidia%d", driverRoot, minor), nvidiaMajor, minor)
	}
	libraryDir := driverRoot + NVIDIALibraryDir + "/"
	for _, library := range []string{"libcuda.so", "libnvidia-ml.so"} {
		versionedName := library + "." + version
		h.WriteFile(libraryDir+versionedName, "")
		h.CreateSymlink(libraryDir+library+".1", versionedName)
	}
}

func (h *Host) installCDIHook() {
	h.t.Helper()
	h.WriteFile("usr/bin/nvidia-cdi-hook", "#!/bin/sh\n")
}

// WriteMIGCapabilities writes the capability minor numbers of the GPU instances 1 to 7 of a card. The number of instance N
// is 10*N, and that of its first compute instance is 10*N+1.
func (h *Host) WriteMIGCapabilities(cardMinor int) {
	h.t.Helper()
	var minors strings.Builder
	for instanceID := 1; instanceID <= 7; instanceID++ {
		fmt.Fprintf(&minors, "gpu%d/gi%d/access %d\n", cardMinor, instanceID, 10*instanceID)
		fmt.Fprintf(&minors, "gpu%d/gi%d/ci0/access %d\n", cardMinor, instanceID, 10*instanceID+1)
	}
	h.WriteFile("proc/driver/nvidia-caps/mig-minors", minors.String())
	h.WriteFile("proc/devices", "Character devices:\n195 nvidia\n508 nvidia-caps-imex-channels\n509 nvidia-caps\n")
}
