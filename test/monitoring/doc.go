// Package monitoring tests the shipped Prometheus rules and the dashboard with Debian's promtool and Prometheus. Run it with
// `make test-monitoring`.
package monitoring
