package printers

import (
	"cmp"
	"io"
	"os"
	"strconv"
	"strings"

	"k8s.io/kubectl/pkg/util/term"
)

// Terminal describes where the output is shown. The zero value has no width limit, and shows Unicode.
type Terminal struct {
	// Width is the number of columns, or 0 if there is no limit.
	Width int
	// IsASCII is set if the locale's encoding is not UTF-8.
	IsASCII bool
}

// DetectTerminal returns the properties of out. The environment variable COLUMNS overrides the width.
func DetectTerminal(out io.Writer) Terminal {
	return Terminal{Width: detectWidth(out), IsASCII: isASCIILocale()}
}

func detectWidth(out io.Writer) int {
	if width, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && width >= 0 {
		return width
	}
	if terminalSize := (term.TTY{Out: out}).GetSize(); terminalSize != nil {
		return int(terminalSize.Width)
	}
	return 0
}

// isASCIILocale reports whether a locale is set whose encoding is not UTF-8. Windows and most containers set none, and
// their terminals show Unicode.
func isASCIILocale() bool {
	locale := strings.ToLower(cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_CTYPE"), os.Getenv("LANG")))
	return locale != "" && !strings.Contains(locale, "utf-8") && !strings.Contains(locale, "utf8")
}
