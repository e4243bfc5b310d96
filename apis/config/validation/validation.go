// Package validation validates the arguments of the Berth scheduler plugin.
package validation

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-sh/berth/apis/config"
)

// ValidateBerthArgs returns an error that lists each invalid field of args by its name in the configuration file.
func ValidateBerthArgs(args config.BerthArgs) error {
	var errs field.ErrorList
	if args.ShortlistSize < 0 {
		errs = append(errs, field.Invalid(field.NewPath("shortlistSize"), args.ShortlistSize, "must not be negative"))
	}
	errs = append(errs, validatePositive("bindTimeout", args.BindTimeout)...)
	errs = append(errs, validatePositive("bindPatience", args.BindRetryTimeout)...)
	errs = append(errs, validatePositive("nominationSlack", args.NominationSlack)...)
	errs = append(errs, validatePositive("holdTimeout", args.WorkloadReservationTimeout)...)
	errs = append(errs, validatePositive("maxRetryDelay", args.MaxRetryDelay)...)
	errs = append(errs, validatePositive("reservationTimeout", args.PodReservationTimeout)...)
	return errs.ToAggregate()
}

func validatePositive(fieldName string, duration time.Duration) field.ErrorList {
	if duration > 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath(fieldName), duration.String(), "must be positive")}
}
