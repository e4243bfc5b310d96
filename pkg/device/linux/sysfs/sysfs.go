// Package sysfs reads and writes device attributes. Many attributes exist only on some kernels, so the read methods
// return a zero value for a missing attribute instead of an error.
package sysfs

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/device/linux/kernelfile"
)

// Dir is the path of a directory of attributes.
type Dir string

// Join returns the path of name in d.
func (d Dir) Join(name string) string {
	return filepath.Join(string(d), name)
}

// Glob returns the paths under d that match pattern, in lexical order.
func (d Dir) Glob(pattern string) []Dir {
	// The only possible error is a malformed pattern.
	paths, _ := filepath.Glob(d.Join(pattern))
	var dirs []Dir
	for _, path := range paths {
		dirs = append(dirs, Dir(path))
	}
	return dirs
}

// ReadString returns the attribute without surrounding white space, or "" if it cannot be read.
func (d Dir) ReadString(name string) string {
	content, _ := kernelfile.Read(d.Join(name))
	return strings.TrimSpace(content)
}

// ReadInt returns the attribute as a decimal integer, or 0 if it cannot be read or parsed.
func (d Dir) ReadInt(name string) int64 {
	value, _ := strconv.ParseInt(d.ReadString(name), 10, 64)
	return value
}
