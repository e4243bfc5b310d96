package v1alpha1

import "github.com/berth-sh/berth/apis/config"

// ConvertToInternal returns the internal form of args. SetDefaults must have been called on args.
func ConvertToInternal(args *BerthArgs) config.BerthArgs {
	return config.BerthArgs{
		ShortlistSize:              *args.ShortlistSize,
		BindTimeout:                args.BindTimeout.Duration,
		BindRetryTimeout:           args.BindPatience.Duration,
		NominationSlack:            args.NominationSlack.Duration,
		WorkloadReservationTimeout: args.HoldTimeout.Duration,
		MaxRetryDelay:              args.MaxRetryDelay.Duration,
		PodReservationTimeout:      args.ReservationTimeout.Duration,
	}
}
