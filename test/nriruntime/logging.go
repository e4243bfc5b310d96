package nriruntime

import (
	"context"

	nrilog "github.com/containerd/nri/pkg/log"
)

// DisableLogging discards the log messages of the NRI library. It sets a global variable, so call it from TestMain.
func DisableLogging() {
	nrilog.Set(discardLogger{})
}

type discardLogger struct{}

func (discardLogger) Debugf(context.Context, string, ...any) {}
func (discardLogger) Infof(context.Context, string, ...any)  {}
func (discardLogger) Warnf(context.Context, string, ...any)  {}
func (discardLogger) Errorf(context.Context, string, ...any) {}
