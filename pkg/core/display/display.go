// Package display formats counts, lists and grants for events, conditions and CLI output, so that every component
// writes them the same way.
package display

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
)

// maxListItems bounds the length of a list, so that a card with many tenants cannot exceed the size limit of an event.
const maxListItems = 3

// FormatCount returns a count with a noun that has a regular plural: "1 slice", "2 slices".
func FormatCount(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(count) + " " + noun + "s"
}

// FormatList joins items as in a sentence, and truncates a long list: "a and b", "a, b, c and 2 more".
func FormatList(items []string) string {
	switch {
	case len(items) == 0:
		return ""
	case len(items) == 1:
		return items[0]
	case len(items) > maxListItems:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListItems], ", "), len(items)-maxListItems)
	default:
		last := len(items) - 1
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
}

// FormatSlices returns a set of MIG memory slices as ranges: "slice 7", "slices 0-3", "slices 1,5".
func FormatSlices(mask mig.Mask) string {
	var ranges []string
	for first := 0; mask>>first != 0; first++ {
		if !hasSlice(mask, first) {
			continue
		}
		last := first
		for hasSlice(mask, last+1) {
			last++
		}
		if last == first {
			ranges = append(ranges, strconv.Itoa(first))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d-%d", first, last))
		}
		first = last
	}
	if mask.Count() == 1 {
		return "slice " + ranges[0]
	}
	return "slices " + strings.Join(ranges, ",")
}

func hasSlice(mask mig.Mask, index int) bool {
	return mask&mig.NewMask(index, 1) != 0
}

// FormatSMRange returns an SM partition as an inclusive range: "SMs 4-7".
func FormatSMRange(smRange v1alpha1.SMRange) string {
	return fmt.Sprintf("SMs %d-%d", smRange.Start, smRange.Start+smRange.Count-1)
}

// FormatGrant returns a grant's budget, preceded by its MIG instance, exclusivity or SM partition if it has one.
func FormatGrant(cardGrant *grant.Grant) string {
	switch {
	case cardGrant.IsMIG():
		return fmt.Sprintf("%s at slice %d, %s", cardGrant.MIG.Profile, cardGrant.MIG.Start, cardGrant.VRAM)
	case cardGrant.Exclusive:
		return "whole card, " + cardGrant.VRAM.String()
	case cardGrant.SMs.Count > 0:
		return FormatSMRange(cardGrant.SMs) + ", " + formatBudget(cardGrant)
	default:
		return formatBudget(cardGrant)
	}
}

// formatBudget returns a grant's budget, followed by its limit if it is burstable: "1Gi, up to 11Gi".
func formatBudget(cardGrant *grant.Grant) string {
	if cardGrant.IsBurstable() {
		return fmt.Sprintf("%s, up to %s", cardGrant.VRAM, cardGrant.BurstLimit)
	}
	return cardGrant.VRAM.String()
}

// FormatContainer returns the name of a grant's container, with its role if it is an init container or a sidecar.
func FormatContainer(cardGrant *grant.Grant) string {
	if cardGrant.Role == grant.RoleApp {
		return cardGrant.Container
	}
	return fmt.Sprintf("%s (%s)", cardGrant.Container, cardGrant.Role)
}

// FormatCPU returns an amount of CPU as a Kubernetes quantity, such as "2" or "1500m". A negative amount is "0".
func FormatCPU(milliCPU int64) string {
	return resource.NewMilliQuantity(max(0, milliCPU), resource.DecimalSI).String()
}
