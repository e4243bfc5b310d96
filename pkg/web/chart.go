package web

import (
	"cmp"
	"fmt"
	"time"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

const (
	// minDayCount is the minimum number of days on the axis, so that a short history does not get very wide columns.
	minDayCount = 14
	// maxDayCount is the maximum. A history has at most 28 days with measurements, but they need not be consecutive.
	maxDayCount = 62
	hoursPerDay = 24
	// maxAxisLabels is the number of labels that fit below a chart at the width of a phone.
	maxAxisLabels = 4
	// columnFill is the part of a column's slot that the column covers.
	columnFill = 0.7
)

// chart is a column chart of VRAM with horizontal reference lines. Coordinates are percentages of the plot area, from
// its top left corner.
type chart struct {
	Title   string
	Columns []chartColumn
	Lines   []chartLine
	XLabels []chartLabel
	YLabels []chartLabel
}

type chartColumn struct {
	Label  string
	Value  size.Bytes
	X      float64
	Y      float64
	Width  float64
	Height float64
}

type chartLine struct {
	// Class names the line's dash pattern and color in the style sheet.
	Class string
	Label string
	Value size.Bytes
	Y     float64
}

type chartLabel struct {
	Text     string
	Position float64
}

// chartSlot is one position on the horizontal axis.
type chartSlot struct {
	label string
	// value is nil if the slot has no measurement.
	value *size.Bytes
}

// newDailyChart returns the peak of each day, up to the latest day with a measurement.
func newDailyChart(recommendation view.Recommendation) chart {
	peaks := map[time.Time]*size.Bytes{}
	var firstDay, lastDay time.Time
	for _, day := range recommendation.WorkingSet.Status.History.Days {
		date, err := time.Parse(time.DateOnly, day.Date)
		if err != nil {
			continue
		}
		peaks[date] = new(size.FromQuantity(&day.Peak))
		if firstDay.IsZero() || date.Before(firstDay) {
			firstDay = date
		}
		if date.After(lastDay) {
			lastDay = date
		}
	}
	dayCount := int(lastDay.Sub(firstDay).Hours())/hoursPerDay + 1
	slots := make([]chartSlot, min(max(dayCount, minDayCount), maxDayCount))
	for index := range slots {
		date := lastDay.AddDate(0, 0, index+1-len(slots))
		slots[index] = chartSlot{label: date.Format("Jan 2"), value: peaks[date]}
	}
	return newChart("Daily peak", slots, listReferenceLines(recommendation))
}

func newHourlyChart(recommendation view.Recommendation) chart {
	slots := make([]chartSlot, hoursPerDay)
	for hour := range slots {
		slots[hour].label = fmt.Sprintf("%02d:00", hour)
	}
	for _, sample := range recommendation.WorkingSet.Status.History.Hours {
		if sample.Hour >= 0 && sample.Hour < hoursPerDay {
			slots[sample.Hour].value = new(size.FromQuantity(&sample.VRAM))
		}
	}
	return newChart("Latest usage in each hour, UTC", slots, listReferenceLines(recommendation))
}

func listReferenceLines(recommendation view.Recommendation) []chartLine {
	status := &recommendation.WorkingSet.Status
	// A container with whole cards or MIG instances has no berth.sh/vram limit.
	budget := cmp.Or(size.FromQuantity(status.Limit), recommendation.MaxGrantedVRAM, size.FromQuantity(&status.History.LargestBudget))
	var lines []chartLine
	for _, line := range []chartLine{
		{Class: "budget", Label: "Budget", Value: budget},
		{Class: "minimum", Label: "Minimum", Value: size.FromQuantity(status.Min)},
		{Class: "recommended", Label: "Recommended", Value: recommendation.RecommendedVRAM},
	} {
		if line.Value > 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

func newChart(title string, slots []chartSlot, lines []chartLine) chart {
	var maxValue size.Bytes
	for _, slot := range slots {
		if slot.value != nil {
			maxValue = max(maxValue, *slot.value)
		}
	}
	for _, line := range lines {
		maxValue = max(maxValue, line.Value)
	}
	step := computeAxisStep(maxValue)
	axisMax := (maxValue/step + 1) * step

	result := chart{Title: title}
	for value := size.Bytes(0); value <= axisMax; value += step {
		result.YLabels = append(result.YLabels, chartLabel{Text: value.String(), Position: 100 - computePercent(value, axisMax)})
	}
	for _, line := range lines {
		line.Y = 100 - computePercent(line.Value, axisMax)
		result.Lines = append(result.Lines, line)
	}
	slotWidth := 100 / float64(len(slots))
	labelInterval := (len(slots) + maxAxisLabels - 1) / maxAxisLabels
	for index, slot := range slots {
		center := (float64(index) + 0.5) * slotWidth
		if (len(slots)-1-index)%labelInterval == 0 {
			result.XLabels = append(result.XLabels, chartLabel{Text: slot.label, Position: center})
		}
		if slot.value == nil {
			continue
		}
		height := computePercent(*slot.value, axisMax)
		result.Columns = append(result.Columns, chartColumn{
			Label:  slot.label,
			Value:  *slot.value,
			X:      center - slotWidth*columnFill/2,
			Y:      100 - height,
			Width:  slotWidth * columnFill,
			Height: height,
		})
	}
	return result
}

// computeAxisStep returns the smallest power of two, from 64Mi, that divides an axis above maxValue into at most six steps.
func computeAxisStep(maxValue size.Bytes) size.Bytes {
	const maxStepCount = 6
	step := 64 * size.Mi
	for maxValue/step >= maxStepCount {
		step *= 2
	}
	return step
}
