// Package integration tests Berth's components against a real API server, in a sandbox with simulated cards.
// The tests run the binaries that `make build` produces; `make test` builds them first.
//
// Starting a sandbox takes seconds, so a top-level test usually starts one and runs several scenarios on it.
package integration
