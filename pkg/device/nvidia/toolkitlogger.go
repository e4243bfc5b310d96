package nvidia

import (
	"fmt"

	"github.com/go-logr/logr"
)

// toolkitLogger adapts logr to the logger interface of the NVIDIA Container Toolkit. Only errors are logged at the
// default verbosity, because the toolkit warns about every optional file that is missing. The zero value discards all
// messages.
type toolkitLogger struct {
	logger logr.Logger
}

func (l toolkitLogger) logf(verbosity int, format string, args ...any) {
	if logger := l.logger.V(verbosity); logger.Enabled() {
		logger.Info(fmt.Sprintf(format, args...))
	}
}

func (l toolkitLogger) Errorf(format string, args ...any)   { l.logf(0, format, args...) }
func (l toolkitLogger) Warningf(format string, args ...any) { l.logf(2, format, args...) }
func (l toolkitLogger) Infof(format string, args ...any)    { l.logf(4, format, args...) }
func (l toolkitLogger) Debugf(format string, args ...any)   { l.logf(6, format, args...) }
func (l toolkitLogger) Tracef(format string, args ...any)   { l.logf(8, format, args...) }
