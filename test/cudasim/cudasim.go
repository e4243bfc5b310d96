// Package cudasim builds a simulated libcuda.so.1, to test the code that loads the real library.
package cudasim

import (
	_ "embed"
	"os/exec"
	"strings"
	"testing"
)

// source has the extension .txt, because the go command would treat a .c file as part of the package.
//
//go:embed libcuda.c.txt
var source string

// Build compiles the library with gcc, and writes it to outputPath.
func Build(t testing.TB, outputPath string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "gcc", "-shared", "-fPIC", "-pthread", "-o", outputPath, "-x", "c", "-")
	cmd.Stdin = strings.NewReader(source)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("Building libcuda: %v\n%s", err, output)
	}
}
