package fleet

import (
	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// profileFamily is a MIG profile together with its variants, which have the same size and a suffix in their name.
type profileFamily struct {
	name string
	// mebibytes is the usable memory, which is less than the name states.
	mebibytes     int64
	computeSlices int32
	memorySlices  int32
	// starts are the indexes of the memory slices at which an instance can begin.
	starts []int32
	// suffixes are the variants that can have an instance at every start.
	suffixes []string
	// singleInstanceSuffixes are the variants that are limited to one instance per card.
	singleInstanceSuffixes []string
}

// expandFamilies returns the base profile and the variants of each family.
func expandFamilies(families []profileFamily) []v1alpha1.MIGProfile {
	var profiles []v1alpha1.MIGProfile
	for _, family := range families {
		profiles = append(profiles, family.newProfile("", len(family.starts)))
		for _, suffix := range family.suffixes {
			profiles = append(profiles, family.newProfile(suffix, len(family.starts)))
		}
		for _, suffix := range family.singleInstanceSuffixes {
			profiles = append(profiles, family.newProfile(suffix, 1))
		}
	}
	return profiles
}

func (f profileFamily) newProfile(suffix string, maxInstances int) v1alpha1.MIGProfile {
	return v1alpha1.MIGProfile{
		Name:          f.name + suffix,
		VRAM:          (size.Bytes(f.mebibytes) * size.Mi).Quantity(),
		ComputeSlices: f.computeSlices,
		MemorySlices:  f.memorySlices,
		Starts:        f.starts,
		MaxInstances:  int32(maxInstances),
	}
}

func newA30Profiles() []v1alpha1.MIGProfile {
	return expandFamilies([]profileFamily{
		{
			name: "1g.6gb", mebibytes: 5952, computeSlices: 1, memorySlices: 1, starts: []int32{0, 1, 2, 3},
			singleInstanceSuffixes: []string{"+me"},
		},
		{
			name: "2g.12gb", mebibytes: 11968, computeSlices: 2, memorySlices: 2, starts: []int32{0, 2},
			singleInstanceSuffixes: []string{"+me"},
		},
		{name: "4g.24gb", mebibytes: 24064, computeSlices: 4, memorySlices: 4, starts: []int32{0}},
	})
}

func newRTXPro6000Profiles() []v1alpha1.MIGProfile {
	return expandFamilies([]profileFamily{
		{
			name: "1g.24gb", mebibytes: 24192, computeSlices: 1, memorySlices: 3, starts: []int32{0, 3, 6, 9},
			suffixes:               []string{"+gfx", "-me"},
			singleInstanceSuffixes: []string{"+me", "+me.all"},
		},
		{
			name: "2g.48gb", mebibytes: 48512, computeSlices: 2, memorySlices: 6, starts: []int32{0, 6},
			suffixes:               []string{"+gfx", "-me"},
			singleInstanceSuffixes: []string{"+me.all"},
		},
		{
			name: "4g.96gb", mebibytes: 97408, computeSlices: 4, memorySlices: 12, starts: []int32{0},
			suffixes: []string{"+gfx"},
		},
	})
}

func newA100With40GBProfiles() []v1alpha1.MIGProfile {
	return newSevenSliceProfiles(
		memorySize{name: "5gb", mebibytes: 4864},
		memorySize{name: "10gb", mebibytes: 9856},
		memorySize{name: "20gb", mebibytes: 19968},
		memorySize{name: "40gb", mebibytes: 40192},
	)
}

func newA100With80GBProfiles() []v1alpha1.MIGProfile {
	return newSevenSliceProfiles(
		memorySize{name: "10gb", mebibytes: 9728},
		memorySize{name: "20gb", mebibytes: 19968},
		memorySize{name: "40gb", mebibytes: 40192},
		memorySize{name: "80gb", mebibytes: 80896},
	)
}

func newH100Profiles() []v1alpha1.MIGProfile {
	return newSevenSliceProfiles(
		memorySize{name: "10gb", mebibytes: 9984},
		memorySize{name: "20gb", mebibytes: 20096},
		memorySize{name: "40gb", mebibytes: 40448},
		memorySize{name: "80gb", mebibytes: 81152},
	)
}

func newH200Profiles() []v1alpha1.MIGProfile {
	return newSevenSliceProfiles(
		memorySize{name: "18gb", mebibytes: 16384},
		memorySize{name: "35gb", mebibytes: 33024},
		memorySize{name: "71gb", mebibytes: 71168},
		memorySize{name: "141gb", mebibytes: 143360},
	)
}

// memorySize is the size of a profile, both as it appears in the name and as usable memory.
type memorySize struct {
	name      string
	mebibytes int64
}

// newSevenSliceProfiles returns the profiles of a card with seven compute slices and eight memory slices. Each parameter
// is the size of that fraction of the memory.
func newSevenSliceProfiles(eighth, quarter, half, full memorySize) []v1alpha1.MIGProfile {
	return expandFamilies([]profileFamily{
		{
			name: "1g." + eighth.name, mebibytes: eighth.mebibytes, computeSlices: 1, memorySlices: 1,
			starts:                 []int32{0, 1, 2, 3, 4, 5, 6},
			singleInstanceSuffixes: []string{"+me"},
		},
		{name: "1g." + quarter.name, mebibytes: quarter.mebibytes, computeSlices: 1, memorySlices: 2, starts: []int32{0, 2, 4, 6}},
		{name: "2g." + quarter.name, mebibytes: quarter.mebibytes, computeSlices: 2, memorySlices: 2, starts: []int32{0, 2, 4}},
		{name: "3g." + half.name, mebibytes: half.mebibytes, computeSlices: 3, memorySlices: 4, starts: []int32{0, 4}},
		{name: "4g." + half.name, mebibytes: half.mebibytes, computeSlices: 4, memorySlices: 4, starts: []int32{0}},
		{name: "7g." + full.name, mebibytes: full.mebibytes, computeSlices: 7, memorySlices: 8, starts: []int32{0}},
	})
}
