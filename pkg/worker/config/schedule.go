package config

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// clockLayout is the format of Window.From and Window.To.
const clockLayout = "15:04"

// Schedule is the set of times at which Jobs may run. An empty Schedule includes every time.
type Schedule []Window

// Window is a daily interval in the workstation's time zone.
type Window struct {
	// Days are the days on which the interval begins, such as Mon. If there are none, it begins on every day.
	Days []string `json:"days"`
	From string   `json:"from"`
	// To is on the next day unless it is later than From.
	To string `json:"to"`
}

// Includes reports whether now, in its own time zone, is in the schedule.
func (s Schedule) Includes(now time.Time) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(window Window) bool { return window.includes(now) })
}

func (w Window) includes(now time.Time) bool {
	// validate has accepted both times.
	from, _ := parseMinuteOfDay(w.From)
	to, _ := parseMinuteOfDay(w.To)
	minute := getMinuteOfDay(now)
	today := now.Weekday()
	if from < to {
		return w.beginsOn(today) && minute >= from && minute < to
	}
	yesterday := (today + 6) % 7
	return (w.beginsOn(today) && minute >= from) || (w.beginsOn(yesterday) && minute < to)
}

func (w Window) beginsOn(day time.Weekday) bool {
	return len(w.Days) == 0 || slices.Contains(w.Days, listDayNames()[day])
}

func (s Schedule) validate(path *field.Path) field.ErrorList {
	const clockFormat = "must be a time from 00:00 to 23:59"
	var errs field.ErrorList
	for index, window := range s {
		windowPath := path.Index(index)
		for dayIndex, day := range window.Days {
			if !slices.Contains(listDayNames(), day) {
				errs = append(errs, field.NotSupported(windowPath.Child("days").Index(dayIndex), day, listDayNames()))
			}
		}
		if _, err := parseMinuteOfDay(window.From); err != nil {
			errs = append(errs, field.Invalid(windowPath.Child("from"), window.From, clockFormat))
		}
		if _, err := parseMinuteOfDay(window.To); err != nil {
			errs = append(errs, field.Invalid(windowPath.Child("to"), window.To, clockFormat))
		}
	}
	return errs
}

// listDayNames returns the valid elements of Window.Days, indexed by time.Weekday.
func listDayNames() []string {
	return []string{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"}
}

func parseMinuteOfDay(text string) (int, error) {
	parsed, err := time.Parse(clockLayout, text)
	return getMinuteOfDay(parsed), err
}

func getMinuteOfDay(instant time.Time) int {
	return instant.Hour()*60 + instant.Minute()
}
