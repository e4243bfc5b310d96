package intel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/device"
)

// Each card has a primary node and a render node in driDir, whose names are a prefix and a number.
const (
	driDir            = "/dev/dri/"
	primaryNodePrefix = "card"
	renderNodePrefix  = "renderD"
)

// PrepareAccess implements device.Device. The device numbers are read on every call, because a rebind can assign them
// to another card.
func (c *card) PrepareAccess(context.Context) (device.Access, error) {
	entries, err := os.ReadDir(c.sysfsDir.Join("drm"))
	if err != nil {
		return device.Access{}, fmt.Errorf("listing the device nodes: %w", err)
	}
	access := device.Access{ByPathLinks: map[string]string{}}
	for _, entry := range entries {
		name := entry.Name()
		isRenderNode := strings.HasPrefix(name, renderNodePrefix)
		if !isRenderNode && !strings.HasPrefix(name, primaryNodePrefix) {
			continue
		}
		node, err := c.readDeviceNode(name)
		if err != nil {
			return device.Access{}, err
		}
		access.Nodes = append(access.Nodes, node)
		if isRenderNode {
			access.RenderNode = node.Path
			access.ByPathLinks["pci-"+c.address+"-render"] = "../" + name
		} else {
			access.ByPathLinks["pci-"+c.address+"-card"] = "../" + name
		}
	}
	if access.RenderNode == "" {
		return device.Access{}, errors.New("the card has no render node")
	}
	c.deviceNodes.Store(&access.Nodes)
	return access, nil
}

func (c *card) readDeviceNode(name string) (device.Node, error) {
	deviceNumber, err := c.readAttribute(filepath.Join("drm", name, "dev"))
	if err != nil {
		return device.Node{}, fmt.Errorf("reading the device number of %s: %w", name, err)
	}
	node := device.Node{Path: driDir + name}
	if _, err := fmt.Sscanf(deviceNumber, "%d:%d", &node.Major, &node.Minor); err != nil {
		return device.Node{}, fmt.Errorf("the device number of %s is in an unknown format: %.20q", name, deviceNumber)
	}
	return node, nil
}

// hasDeviceNode reports whether path was a device node of the card at the last successful PrepareAccess.
func (c *card) hasDeviceNode(path string) bool {
	for _, node := range ptr.Deref(c.deviceNodes.Load(), nil) {
		if node.Path == path {
			return true
		}
	}
	return false
}

// mayBeDeviceNode reports whether path, as seen by some process, can refer to the card. A container may have a node
// under a nonstandard name such as berth-render, and then only its fdinfo identifies the card.
func (c *card) mayBeDeviceNode(path string) bool {
	hasStandardName := strings.HasPrefix(path, driDir+renderNodePrefix) || strings.HasPrefix(path, driDir+primaryNodePrefix)
	return !hasStandardName || c.hasDeviceNode(path)
}
