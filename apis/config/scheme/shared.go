package scheme

import (
	"errors"
	"fmt"
	"time"

	"github.com/berth-sh/berth/apis/config"
)

// UnifySharedFields sets the fields that govern reservations to one value in all profiles, because all profiles share
// the reservations. A non-default value in one profile applies to every profile. Two different non-default values
// are an error.
func UnifySharedFields(profiles []*config.BerthArgs) error {
	// The strings are the versioned field names, which users write in the configuration file and see in errors.
	return errors.Join(
		unifyField(profiles, "holdTimeout", func(args *config.BerthArgs) *time.Duration {
			return &args.WorkloadReservationTimeout
		}),
		unifyField(profiles, "maxRetryDelay", func(args *config.BerthArgs) *time.Duration {
			return &args.MaxRetryDelay
		}),
		unifyField(profiles, "nominationSlack", func(args *config.BerthArgs) *time.Duration {
			return &args.NominationSlack
		}),
		unifyField(profiles, "reservationTimeout", func(args *config.BerthArgs) *time.Duration {
			return &args.PodReservationTimeout
		}),
	)
}

func unifyField(profiles []*config.BerthArgs, name string, selectField func(*config.BerthArgs) *time.Duration) error {
	defaultArgs := NewDefaultArgs()
	defaultValue := *selectField(&defaultArgs)
	unified := defaultValue
	for _, args := range profiles {
		value := *selectField(args)
		if value == defaultValue {
			continue
		}
		if unified != defaultValue && unified != value {
			return fmt.Errorf("%s is %s in one profile and %s in another, but all profiles share one value", name, unified, value)
		}
		unified = value
	}
	for _, args := range profiles {
		*selectField(args) = unified
	}
	return nil
}
