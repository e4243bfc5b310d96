package fleet

import (
	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// modelSpec holds the properties of a GPU model. Real cards report values that vary slightly with the driver version.
type modelSpec struct {
	vendor           v1alpha1.Vendor
	vram             size.Bytes
	hasUnifiedMemory bool
	// capKind is empty if the model has no hard VRAM limit.
	capKind v1alpha1.CapKind
	// sms is zero if the SMs of the model cannot be partitioned.
	sms v1alpha1.SMLayout
	// migProfiles is nil if the model has no MIG mode.
	migProfiles []v1alpha1.MIGProfile
}

func newBuiltInModels() map[string]modelSpec {
	return map[string]modelSpec{
		"arc-a380":    {vendor: v1alpha1.VendorIntel, vram: 6088 * size.Mi},
		"arc-a750":    {vendor: v1alpha1.VendorIntel, vram: 8128 * size.Mi},
		"arc-a770":    {vendor: v1alpha1.VendorIntel, vram: 16288 * size.Mi},
		"arc-b580":    {vendor: v1alpha1.VendorIntel, vram: 12216 * size.Mi, capKind: v1alpha1.CapKernel},
		"arc-pro-b60": {vendor: v1alpha1.VendorIntel, vram: 24480 * size.Mi, capKind: v1alpha1.CapKernel},

		"rtx-4090":  {vendor: v1alpha1.VendorNVIDIA, vram: 24564 * size.Mi, sms: newAmpereSMLayout(128)},
		"t4":        {vendor: v1alpha1.VendorNVIDIA, vram: 15360 * size.Mi, sms: newTuringSMLayout(40)},
		"a10":       {vendor: v1alpha1.VendorNVIDIA, vram: 23028 * size.Mi, sms: newAmpereSMLayout(72)},
		"l4":        {vendor: v1alpha1.VendorNVIDIA, vram: 23034 * size.Mi, sms: newAmpereSMLayout(58)},
		"l40s":      {vendor: v1alpha1.VendorNVIDIA, vram: 46068 * size.Mi, sms: newAmpereSMLayout(142)},
		"orin-nano": {vendor: v1alpha1.VendorNVIDIA, vram: 7620 * size.Mi, hasUnifiedMemory: true, sms: newAmpereSMLayout(8)},
		"orin-agx":  {vendor: v1alpha1.VendorNVIDIA, vram: 62840 * size.Mi, hasUnifiedMemory: true, sms: newAmpereSMLayout(16)},

		"a30":          newMIGModel(24576*size.Mi, newAmpereSMLayout(56), newA30Profiles()),
		"a100-40gb":    newMIGModel(40960*size.Mi, newAmpereSMLayout(108), newA100With40GBProfiles()),
		"a100-80gb":    newMIGModel(81920*size.Mi, newAmpereSMLayout(108), newA100With80GBProfiles()),
		"h100-80gb":    newMIGModel(81559*size.Mi, newHopperSMLayout(132), newH100Profiles()),
		"h200":         newMIGModel(143771*size.Mi, newHopperSMLayout(132), newH200Profiles()),
		"rtx-pro-6000": newMIGModel(97887*size.Mi, newHopperSMLayout(188), newRTXPro6000Profiles()),
	}
}

func newMIGModel(vram size.Bytes, sms v1alpha1.SMLayout, profiles []v1alpha1.MIGProfile) modelSpec {
	return modelSpec{vendor: v1alpha1.VendorNVIDIA, vram: vram, capKind: v1alpha1.CapDriver, sms: sms, migProfiles: profiles}
}

// newTuringSMLayout returns the layout of compute capability 7.
func newTuringSMLayout(smCount int32) v1alpha1.SMLayout {
	return v1alpha1.SMLayout{Count: smCount, Minimum: 2, Alignment: 2, Mechanism: v1alpha1.SMMechanismGreenContext}
}

// newAmpereSMLayout returns the layout of compute capability 8, which includes Ada Lovelace.
func newAmpereSMLayout(smCount int32) v1alpha1.SMLayout {
	return v1alpha1.SMLayout{Count: smCount, Minimum: 4, Alignment: 2, Mechanism: v1alpha1.SMMechanismGreenContext}
}

// newHopperSMLayout returns the layout of compute capability 9 and later.
func newHopperSMLayout(smCount int32) v1alpha1.SMLayout {
	return v1alpha1.SMLayout{Count: smCount, Minimum: 8, Alignment: 8, Mechanism: v1alpha1.SMMechanismGreenContext}
}

// powerSpec holds the power limit and the idle power of a GPU model. It is separate from modelSpec, so that IdleWatts
// does not build the MIG profiles for every card of a fleet.
type powerSpec struct {
	limitWatts int32
	idleWatts  int32
}

// lookupPowerSpec returns the power values of a built-in model, or the zero value for any other model.
func lookupPowerSpec(model string) powerSpec {
	specs := map[string]powerSpec{
		"arc-a380":     {limitWatts: 75, idleWatts: 15},
		"arc-a750":     {limitWatts: 225, idleWatts: 35},
		"arc-a770":     {limitWatts: 225, idleWatts: 35},
		"arc-b580":     {limitWatts: 190, idleWatts: 30},
		"arc-pro-b60":  {limitWatts: 200, idleWatts: 30},
		"rtx-4090":     {limitWatts: 450, idleWatts: 20},
		"t4":           {limitWatts: 70, idleWatts: 10},
		"a10":          {limitWatts: 150, idleWatts: 10},
		"l4":           {limitWatts: 72, idleWatts: 13},
		"l40s":         {limitWatts: 350, idleWatts: 34},
		"orin-nano":    {limitWatts: 20, idleWatts: 5},
		"orin-agx":     {limitWatts: 50, idleWatts: 7},
		"a30":          {limitWatts: 165, idleWatts: 30},
		"a100-40gb":    {limitWatts: 400, idleWatts: 55},
		"a100-80gb":    {limitWatts: 400, idleWatts: 60},
		"h100-80gb":    {limitWatts: 700, idleWatts: 70},
		"h200":         {limitWatts: 700, idleWatts: 75},
		"rtx-pro-6000": {limitWatts: 600, idleWatts: 30},
	}
	return specs[model]
}

// IdleWatts returns the power usage of a built-in model without load, or 0 for any other model.
func IdleWatts(model string) int32 {
	return lookupPowerSpec(model).idleWatts
}

// lookupComputeCapability returns the compute capability of a built-in NVIDIA model, or "" for any other model.
func lookupComputeCapability(model string) string {
	capabilities := map[string]string{
		"t4":           "7.5",
		"a30":          "8.0",
		"a100-40gb":    "8.0",
		"a100-80gb":    "8.0",
		"a10":          "8.6",
		"orin-nano":    "8.7",
		"orin-agx":     "8.7",
		"rtx-4090":     "8.9",
		"l4":           "8.9",
		"l40s":         "8.9",
		"h100-80gb":    "9.0",
		"h200":         "9.0",
		"rtx-pro-6000": "12.0",
	}
	return capabilities[model]
}
