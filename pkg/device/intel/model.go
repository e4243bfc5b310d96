package intel

import (
	"fmt"
	"strings"
)

// pciIDs are the PCI IDs of a card, each as four hexadecimal digits.
type pciIDs struct {
	vendor          string
	device          string
	subsystemVendor string
	subsystemDevice string
}

// String returns the IDs in the format of Hardware.ID.
func (ids pciIDs) String() string {
	return strings.Join([]string{ids.vendor, ids.device, ids.subsystemVendor, ids.subsystemDevice}, ":")
}

func (c *card) readPCIIDs() (pciIDs, error) {
	var values []string
	for _, attribute := range []string{"vendor", "device", "subsystem_vendor", "subsystem_device"} {
		value, err := c.readAttribute(attribute)
		if err != nil {
			return pciIDs{}, fmt.Errorf("reading the PCI IDs: %w", err)
		}
		if !isValidPCIID(value) {
			return pciIDs{}, fmt.Errorf("the PCI %s is in an unknown format: %.20q", attribute, value)
		}
		values = append(values, strings.TrimPrefix(value, "0x"))
	}
	return pciIDs{vendor: values[0], device: values[1], subsystemVendor: values[2], subsystemDevice: values[3]}, nil
}

func isValidPCIID(value string) bool {
	var id uint16
	_, err := fmt.Sscanf(value, "0x%x", &id)
	return err == nil && len(value) == len("0x8086")
}

// lookupModel returns the model name for a PCI device ID.
func lookupModel(deviceID string) string {
	models := map[string]string{
		"56a0": "arc-a770",
		"56a1": "arc-a750",
		"56a2": "arc-a580",
		"56a5": "arc-a380",
		"56a6": "arc-a310",
		"e20b": "arc-b580",
		"e20c": "arc-b570",
		"e211": "arc-pro-b60",
		"e212": "arc-pro-b50",
		"e222": "arc-pro-b65",
		"e223": "arc-pro-b70",
	}
	if model, ok := models[deviceID]; ok {
		return model
	}
	return "intel-" + deviceID
}
