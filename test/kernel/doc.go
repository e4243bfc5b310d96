// Package kernel tests VRAM limits against the real dmem cgroup controller, with the fake GPU driver in the directory gpu.
// The test binary runs as the init process of a virtual machine. Use `make test-kernel`.
package kernel
