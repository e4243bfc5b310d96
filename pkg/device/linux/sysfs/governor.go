package sysfs

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/berth-sh/berth/pkg/device"
)

// Governor is a frequency governor whose range is set by two attributes in Dir.
type Governor struct {
	Dir
	MinAttribute string
	MaxAttribute string
}

// ReadMin returns the minimum frequency, or 0 if it cannot be read.
func (g Governor) ReadMin() int64 {
	return g.ReadInt(g.MinAttribute)
}

// ReadMax returns the maximum frequency, or 0 if it cannot be read.
func (g Governor) ReadMax() int64 {
	return g.ReadInt(g.MaxAttribute)
}

// ReadLimits returns the frequency range.
func (g Governor) ReadLimits() (device.ClockLimits, error) {
	limits := device.ClockLimits{Min: g.ReadMin(), Max: g.ReadMax()}
	if limits.Max == 0 {
		return limits, fmt.Errorf("%s cannot be read", g.Join(g.MaxAttribute))
	}
	return limits, nil
}

// WriteLimits sets the frequency range. The writes are ordered so that the minimum never exceeds the maximum.
func (g Governor) WriteLimits(limits device.ClockLimits) error {
	currentMin := g.ReadMin()
	if limits.Max < currentMin {
		minErr := g.write(g.MinAttribute, limits.Min)
		maxErr := g.writeIfChanged(g.MaxAttribute, limits.Max)
		return errors.Join(minErr, maxErr)
	}
	// devfreq shows the effective minimum, which is at most the maximum. While a thermal limit lowers the maximum, a
	// higher requested minimum is therefore hidden, and would take effect again later.
	mayHideHigherMin := currentMin == g.ReadMax() && limits.Min < limits.Max
	maxErr := g.writeIfChanged(g.MaxAttribute, limits.Max)
	if currentMin == limits.Min && !mayHideHigherMin {
		return maxErr
	}
	minErr := g.write(g.MinAttribute, limits.Min)
	return errors.Join(maxErr, minErr)
}

func (g Governor) writeIfChanged(attribute string, value int64) error {
	if g.ReadInt(attribute) == value {
		return nil
	}
	return g.write(attribute, value)
}

func (g Governor) write(attribute string, value int64) error {
	return os.WriteFile(g.Join(attribute), strconv.AppendInt(nil, value, 10), 0o200)
}
