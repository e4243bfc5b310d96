package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// buildHardware returns the hardware of one card of the entry, without an address or ID.
func (c *cardEntry) buildHardware() (v1alpha1.Hardware, error) {
	spec, err := c.resolveModel()
	if err != nil {
		return v1alpha1.Hardware{}, err
	}
	if err := c.validate(spec); err != nil {
		return v1alpha1.Hardware{}, err
	}
	hardware := v1alpha1.Hardware{
		Vendor:            spec.vendor,
		Model:             c.Model,
		ComputeCapability: lookupComputeCapability(c.Model),
		VRAM:              new(spec.vram.Quantity()),
		UnifiedMemory:     spec.hasUnifiedMemory,
		Cap:               spec.capKind,
		PowerCapWatts:     lookupPowerSpec(c.Model).limitWatts,
	}
	if c.MIG {
		hardware.MIGProfiles = spec.migProfiles
	} else {
		hardware.SMs = spec.sms
	}
	return hardware, nil
}

// resolveModel returns the built-in model, if there is one, with the overrides of the entry applied.
func (c *cardEntry) resolveModel() (modelSpec, error) {
	models := newBuiltInModels()
	spec, isBuiltIn := models[c.Model]
	if !isBuiltIn && c.VRAM == nil {
		return modelSpec{}, fmt.Errorf("model %q is not built in; give its vram and vendor, or use one of %s",
			c.Model, strings.Join(slices.Sorted(maps.Keys(models)), ", "))
	}
	if c.VRAM != nil {
		spec.vram = size.FromQuantity(&c.VRAM.Quantity)
	}
	spec.vendor = cmp.Or(c.Vendor, spec.vendor, v1alpha1.VendorNVIDIA)
	return spec, nil
}

func (c *cardEntry) validate(spec modelSpec) error {
	switch {
	case c.Model == "" || len(validation.IsValidLabelValue(c.Model)) > 0:
		return fmt.Errorf("model %q must be a name of up to 63 letters, digits and dashes", c.Model)
	case spec.vendor != v1alpha1.VendorIntel && spec.vendor != v1alpha1.VendorNVIDIA:
		return fmt.Errorf("vendor %q must be %s or %s", spec.vendor, v1alpha1.VendorIntel, v1alpha1.VendorNVIDIA)
	case spec.vram < size.Mi || spec.vram >= size.Max:
		return fmt.Errorf("vram %s must be between 1Mi and 4Ti; write the unit, as in 16Gi", c.VRAM)
	case c.MIG && spec.migProfiles == nil:
		return fmt.Errorf("model %q has no MIG mode; remove mig, or use a model such as h100-80gb", c.Model)
	case c.MIG && c.VRAM != nil:
		return errors.New("vram cannot be set with mig, since the model's profiles have fixed sizes")
	default:
		return c.validateLinkGroupSize(spec)
	}
}
