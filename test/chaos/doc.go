// Package chaos runs a random load of pods and repeated scenarios through a sandbox while its components
// crash, binds fail and cards disappear. Auditors that share no code with Berth check the result.
package chaos
