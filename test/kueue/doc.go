// Package kueue tests Berth's AdmissionCheck and the shipped examples against the real Kueue manager and JobSet
// controller. `make test` builds both.
package kueue
