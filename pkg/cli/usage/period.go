package usage

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const monthLayout = "2006-01"

// PeriodFlags select the days of a chargeback report.
type PeriodFlags struct {
	Since string
	Until string
	Month string
}

// AddFlags registers --since, --until and --month.
func (p *PeriodFlags) AddFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.Since, "since", "", "Sum the usage from this UTC day on: a date such as 2027-01-31, or a duration before now such as 7d or 12h.")
	cmd.Flags().StringVar(&p.Until, "until", "", "With --since, the last UTC day to include, in the same form. The default is today.")
	cmd.Flags().StringVar(&p.Month, "month", "", "Sum the usage of one UTC month, such as 2027-01.")
	cmd.MarkFlagsMutuallyExclusive("month", "since")
	cmd.MarkFlagsMutuallyExclusive("month", "until")
}

// IsSet reports whether any of the flags is set.
func (p *PeriodFlags) IsSet() bool {
	return *p != PeriodFlags{}
}

// parse returns an instant in the first day of the period, and one in its last day.
func (p *PeriodFlags) parse(now time.Time) (first, last time.Time, err error) {
	switch {
	case p.Month != "":
		if first, err = time.Parse(monthLayout, p.Month); err != nil {
			return first, last, fmt.Errorf("--month is %q, but must be a month such as 2027-01", p.Month)
		}
		last = first.AddDate(0, 1, -1)
	case p.Since == "":
		return first, last, errors.New("--until needs --since")
	default:
		if first, err = parseInstant("--since", p.Since, now); err != nil {
			return first, last, err
		}
		last = now
		if p.Until != "" {
			if last, err = parseInstant("--until", p.Until, now); err != nil {
				return first, last, err
			}
		}
	}
	if first.After(now) {
		return first, last, fmt.Errorf("the period starts on %s, which is in the future", formatDate(first))
	}
	if formatDate(last) < formatDate(first) {
		return first, last, fmt.Errorf("--until is %s, which is before --since, %s", formatDate(last), formatDate(first))
	}
	if last.After(now) {
		last = now
	}
	return first, last, nil
}

// parseInstant parses a date, or a duration before now, which may be in days.
func parseInstant(flagName, text string, now time.Time) (time.Time, error) {
	if date, err := time.Parse(time.DateOnly, text); err == nil && date.Unix() >= 0 {
		return date, nil
	}
	if digits, isInDays := strings.CutSuffix(text, "d"); isInDays {
		if dayCount, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return now.UTC().AddDate(0, 0, -int(dayCount)), nil
		}
	}
	if duration, err := time.ParseDuration(text); err == nil && duration >= 0 {
		return now.Add(-duration), nil
	}
	return time.Time{}, fmt.Errorf("%s is %q, but must be a date such as 2027-01-31 or a duration such as 7d or 12h", flagName, text)
}

func formatDate(instant time.Time) string {
	return instant.UTC().Format(time.DateOnly)
}
