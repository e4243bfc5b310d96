// Package scaling has benchmarks that time a feature at its usual size and at ten times that, without an API server.
package scaling
