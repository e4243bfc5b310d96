// Package device defines the interfaces between Berth and GPU hardware. A vendor package implements Driver and
// Device, and those optional interfaces that its cards support. Callers detect an optional interface with a type
// assertion.
package device

import (
	"context"
	"errors"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// ErrPaused indicates that the driver is temporarily unavailable, for example while another card is reset. The state
// of the card has not changed, so the caller should keep its previous result.
var ErrPaused = errors.New("the driver is busy resetting a card")

// Driver discovers the cards of one vendor on a node.
type Driver interface {
	// ListDevices returns the cards that are present. A faulty card is included, and its methods return errors.
	ListDevices(ctx context.Context) ([]Device, error)
}

// Device is one physical card.
type Device interface {
	// Address returns the PCI or platform address of the card. The address is known even if the card is faulty.
	Address() string
	// ReadHardware queries the driver for the properties of the card. An error means that the card does not respond.
	ReadHardware(ctx context.Context) (v1alpha1.Hardware, error)
	// PrepareAccess returns what a container needs to use the whole card. The first call may be slow. Later calls
	// block the creation of a container, and must be fast.
	PrepareAccess(ctx context.Context) (Access, error)
}

// DriverDescriber is a Device that reports the name of its driver.
type DriverDescriber interface {
	// DriverName returns the name of the driver for display, with its version if that is known.
	DriverName() string
}

// Access lists the devices, environment variables and mounts to inject into a container.
type Access struct {
	// Nodes are the device nodes to create in the container.
	Nodes []Node
	// RenderNode is the path of the DRM render node in Nodes, if there is one.
	RenderNode string
	// ByPathLinks maps the name of each symbolic link in /dev/dri/by-path to its target.
	ByPathLinks map[string]string
	// CDIDevices are fully qualified CDI device names.
	CDIDevices []string
	// InstanceID is the ID of the MIG instance that CDIDevices refers to.
	InstanceID string
	// Env holds environment variables.
	Env map[string]string
	// Mounts maps a path in the container to a directory on the node.
	Mounts map[string]string
}

// Node is a character device node.
//
// The agent hashes the default format of Node into a checksum that is stored on running containers. Adding or
// reordering a field, or adding a String method, makes an upgraded agent stop those containers.
type Node struct {
	Path  string
	Major int64
	Minor int64
}
