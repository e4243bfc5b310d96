package model

import "github.com/berth-sh/berth/pkg/core/size"

// LibraryCapPath is the path of HAMi-core in a container. A restarted agent recognizes a capped container by this
// mount, so the path must not change.
const LibraryCapPath = "/usr/local/berth/libvgpu.so"

// LibraryInjection is what a container needs to be capped by HAMi-core.
type LibraryInjection struct {
	// Limit applies to each card, and is what the container sees as the card's total memory.
	Limit size.Bytes
	Env   map[string]string
	// ReadOnlyMounts maps a path in the container to a file on the node.
	ReadOnlyMounts map[string]string
	// ScratchDir is a path in the container that must be an empty directory, writable by every user.
	ScratchDir string
}
