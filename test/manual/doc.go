// Package manual tests the Markdown pages: their links resolve, and their console transcripts match real output.
package manual
