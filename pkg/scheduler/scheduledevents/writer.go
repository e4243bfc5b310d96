// Package scheduledevents writes the Scheduled event of each bound pod.
//
// An event costs the API server about as much as a Binding, and no pod waits for it. During a burst the events are
// therefore written after the Bindings. Each event keeps the time of its bind.
package scheduledevents

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

const (
	// maxDelay is how long a burst can delay an event.
	maxDelay = 30 * time.Second
	// queueCapacity bounds the memory of the queued events. A burst delays no event once the queue is half full.
	queueCapacity = 40_000
	// maxInFlight equals the binder's limit, so that the events keep pace with a burst that outlasts maxDelay.
	maxInFlight = 128
	pollPeriod  = 100 * time.Millisecond
)

// Options configures a Writer.
type Options struct {
	Client eventsclient.EventsGetter
	Clock  clock.Clock
	// HostName identifies this process in each event's reportingInstance.
	HostName string
	// IsBurstInProgress reports whether binds are waiting for the API server.
	IsBurstInProgress func() bool
}

// Writer queues and writes events. It is safe for concurrent use.
type Writer struct {
	options Options
	queue   chan *eventsv1.Event
	// unwrittenCount is the number of events that are queued or in flight.
	unwrittenCount atomic.Int64
}

// New returns a Writer, which writes nothing until Run is called.
func New(options Options) *Writer {
	return &Writer{options: options, queue: make(chan *eventsv1.Event, queueCapacity)}
}

// Add queues the Scheduled event of pod. Like Kubernetes' event recorder, it drops the event if the queue is full.
func (w *Writer) Add(pod *corev1.Pod, note string) {
	now := w.options.Clock.Now()
	event := &eventsv1.Event{
		Namespace:           pod.Namespace,
		Name:                recordutil.GenerateEventName(pod.Name, now.UnixNano()),
		EventTime:           metav1.NewMicroTime(now),
		ReportingController: pod.Spec.SchedulerName,
		ReportingInstance:   pod.Spec.SchedulerName + "-" + w.options.HostName,
		Type:                corev1.EventTypeNormal,
		Reason:              "Scheduled",
		Action:              "Binding",
		Note:                note,
		Regarding: corev1.ObjectReference{
			APIVersion:      corev1.SchemeGroupVersion.String(),
			Kind:            "Pod",
			Namespace:       pod.Namespace,
			Name:            pod.Name,
			UID:             pod.UID,
			ResourceVersion: pod.ResourceVersion,
		},
	}
	w.unwrittenCount.Add(1)
	select {
	case w.queue <- event:
	default:
		w.unwrittenCount.Add(-1)
		klog.InfoS("Dropping a Scheduled event, because the queue is full", "pod", klog.KObj(pod), "capacity", queueCapacity)
	}
}

// Run writes the queued events until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	var writes errgroup.Group
	writes.SetLimit(maxInFlight)
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.queue:
			waitUntil(ctx, func() bool { return w.isDue(event) })
			writes.Go(func() error {
				defer w.unwrittenCount.Add(-1)
				w.writeEvent(ctx, event)
				return nil
			})
		}
	}
}

// Flush returns when every event has been written, or when ctx ends.
func (w *Writer) Flush(ctx context.Context) {
	waitUntil(ctx, func() bool { return w.unwrittenCount.Load() == 0 })
}

// isDue reports whether event must be written now.
func (w *Writer) isDue(event *eventsv1.Event) bool {
	return !w.options.IsBurstInProgress() ||
		w.options.Clock.Since(event.EventTime.Time) >= maxDelay ||
		len(w.queue) >= queueCapacity/2
}

// writeEvent creates event, and retries for about a minute while the API server is unreachable.
func (w *Writer) writeEvent(ctx context.Context, event *eventsv1.Event) {
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.5, Steps: 7}
	isRetriable := func(err error) bool {
		hasResponse := apierrors.ReasonForError(err) != metav1.StatusReasonUnknown
		return !hasResponse && ctx.Err() == nil
	}
	err := retry.OnError(backoff, isRetriable, func() error {
		_, err := w.options.Client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
		return err
	})
	if err == nil || apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return
	}
	klog.FromContext(ctx).Error(err, "Writing a Scheduled event failed", "pod", klog.KRef(event.Namespace, event.Regarding.Name))
}

// waitUntil returns when isDone returns true, or when ctx ends.
func waitUntil(ctx context.Context, isDone func() bool) {
	_ = wait.PollUntilContextCancel(ctx, pollPeriod, true, func(context.Context) (bool, error) { return isDone(), nil })
}
