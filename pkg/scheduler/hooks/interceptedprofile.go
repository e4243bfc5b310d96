package hooks

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// eventInterceptor receives the arguments of a call of Eventf, and may pass the event on to recorder.
type eventInterceptor func(
	recorder events.EventRecorder, regarding, related runtime.Object, eventType, reason, action, note string, args ...any,
)

// interceptedProfile is a profile that passes the events that are recorded through it to an eventInterceptor.
type interceptedProfile struct {
	framework.Framework
	intercept eventInterceptor
}

// EventRecorder implements fwk.Handle.
func (p *interceptedProfile) EventRecorder() events.EventRecorderLogger {
	return interceptedRecorder{recorder: p.Framework.EventRecorder(), intercept: p.intercept}
}

type interceptedRecorder struct {
	recorder  events.EventRecorderLogger
	intercept eventInterceptor
}

// WithLogger implements events.EventRecorderLogger.
func (r interceptedRecorder) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	return interceptedRecorder{recorder: r.recorder.WithLogger(logger), intercept: r.intercept}
}

// Eventf implements events.EventRecorder.
func (r interceptedRecorder) Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
	r.intercept(r.recorder, regarding, related, eventType, reason, action, note, args...)
}
