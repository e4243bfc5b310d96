package v1alpha1

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetDefaults sets each nil field of args to its default.
func SetDefaults(args *BerthArgs) {
	args.ShortlistSize = cmp.Or(args.ShortlistSize, new(1))
	args.BindTimeout = cmp.Or(args.BindTimeout, &metav1.Duration{Duration: 5 * time.Second})
	args.BindPatience = cmp.Or(args.BindPatience, &metav1.Duration{Duration: time.Minute})
	args.NominationSlack = cmp.Or(args.NominationSlack, &metav1.Duration{Duration: time.Minute})
	args.HoldTimeout = cmp.Or(args.HoldTimeout, &metav1.Duration{Duration: 2 * time.Minute})
	args.MaxRetryDelay = cmp.Or(args.MaxRetryDelay, &metav1.Duration{Duration: time.Minute})
	args.ReservationTimeout = cmp.Or(args.ReservationTimeout, &metav1.Duration{Duration: 5 * time.Minute})
}
