package binder

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const (
	testNode  = "node-a"
	testGrant = "encoded-grant"
)

// response is the fake API server's reaction to one bind request.
type response struct {
	// changePod, if set, modifies the stored pod before the response is sent.
	changePod func(*corev1.Pod)
	deletePod bool
	code      int
	delay     time.Duration
}

// fakeServer is a fake clientset whose pods/binding subresource follows a script.
type fakeServer struct {
	corev1client.CoreV1Interface
	pod *corev1.Pod
	// responses has one entry for each request. The last entry is repeated.
	responses []response
	// failedReads and failedStatusUpdates are the numbers of such requests that fail before one succeeds.
	failedReads         int
	failedStatusUpdates int

	// preconditions has the resourceVersion of each Binding that was received.
	preconditions     []string
	statusUpdateCount int
}

func newPod() *corev1.Pod {
	return &corev1.Pod{Namespace: "default", Name: "pod", UID: "uid", ResourceVersion: "1"}
}

func newFakeServer(responses ...response) *fakeServer {
	clientset := fake.NewSimpleClientset()
	server := &fakeServer{CoreV1Interface: clientset.CoreV1(), pod: newPod(), responses: responses}
	clientset.PrependReactor("get", "pods", server.getPod)
	clientset.PrependReactor("update", "pods", server.updateStatus)
	return server
}

func (s *fakeServer) getPod(clienttesting.Action) (bool, runtime.Object, error) {
	if s.failedReads > 0 {
		s.failedReads--
		return true, nil, errors.New("connection refused")
	}
	// The clientset's empty tracker answers NotFound for a deleted pod.
	return s.pod != nil, s.pod.DeepCopy(), nil
}

func (s *fakeServer) updateStatus(clienttesting.Action) (bool, runtime.Object, error) {
	s.statusUpdateCount++
	if s.statusUpdateCount <= s.failedStatusUpdates {
		return true, nil, errors.New("connection refused")
	}
	incrementVersion(s.pod)
	return true, s.pod.DeepCopy(), nil
}

func (s *fakeServer) RESTClient() rest.Interface {
	return &restfake.RESTClient{
		GroupVersion:         corev1.SchemeGroupVersion,
		NegotiatedSerializer: scheme.Codecs.WithoutConversion(),
		Client:               restfake.CreateHTTPClient(s.handleBinding),
	}
}

func (s *fakeServer) handleBinding(request *http.Request) (*http.Response, error) {
	var binding corev1.Binding
	if err := json.NewDecoder(request.Body).Decode(&binding); err != nil {
		return nil, err
	}
	next := s.responses[min(len(s.preconditions), len(s.responses)-1)]
	s.preconditions = append(s.preconditions, binding.ResourceVersion)
	if next.changePod != nil {
		next.changePod(s.pod)
	}
	if next.deletePod {
		s.pod = nil
	}
	select {
	case <-request.Context().Done():
		return nil, request.Context().Err()
	case <-time.After(next.delay):
	}
	var body string
	if next.code == http.StatusConflict {
		// Without a Status, the client reports a 409 response to a POST as AlreadyExists.
		body = `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Conflict", "code": 409}`
	}
	header := http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	return &http.Response{StatusCode: next.code, Header: header, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func incrementVersion(pod *corev1.Pod) {
	version, _ := strconv.Atoi(pod.ResourceVersion)
	pod.ResourceVersion = strconv.Itoa(version + 1)
}

func bindTo(nodeName, grant string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.NodeName = nodeName
		pod.Annotations = map[string]string{v1alpha1.AnnotationGrant: grant}
	}
}

// fakeGate allows a bind unless it is configured otherwise.
type fakeGate struct {
	requiresWait bool
	// rejectFromCheck, if positive, is the number of the first call of CanBind that returns an error.
	rejectFromCheck int

	checkCount int
	waitCount  int
}

func (g *fakeGate) CanBind(_ *corev1.Pod, _ string, hasWaited bool) (bool, error) {
	g.checkCount++
	if g.rejectFromCheck > 0 && g.checkCount >= g.rejectFromCheck {
		return false, errors.New("node is full")
	}
	return hasWaited || !g.requiresWait, nil
}

func (g *fakeGate) Wait(context.Context, *corev1.Pod, string) error {
	g.waitCount++
	return nil
}

func newBinder(server *fakeServer, gate Gate) *Binder {
	return New(Options{
		Client:         server,
		Gate:           gate,
		Clock:          clock.RealClock{},
		RequestTimeout: 5 * time.Second,
		RetryTimeout:   20 * time.Second,
	})
}

func bindPod(ctx context.Context, binder *Binder) error {
	return binder.Bind(ctx, newPod(), testNode, map[string]string{v1alpha1.AnnotationGrant: testGrant})
}

// checkError expects no error if expectedText is empty, and otherwise an error that contains expectedText.
func checkError(t *testing.T, err error, expectedText string) {
	t.Helper()
	isExpected := err == nil
	if expectedText != "" {
		isExpected = err != nil && strings.Contains(err.Error(), expectedText)
	}
	if !isExpected {
		t.Errorf("error is %v, expected %q", err, expectedText)
	}
}

func TestBind(t *testing.T) {
	created := response{code: http.StatusCreated}
	serverError := response{code: http.StatusInternalServerError}
	timedOut := response{delay: time.Hour}
	cases := map[string]struct {
		responses           []response
		gate                fakeGate
		failedReads         int
		failedStatusUpdates int

		// expectedError is a substring. client-go describes a rejected Binding as "post pods pod".
		expectedError         string
		expectedPreconditions []string
		expectedStatusUpdates int
		expectedGateWaits     int
	}{
		"first request succeeds": {
			responses:             []response{created},
			expectedPreconditions: []string{"1"},
		},
		"request is committed although its response is an error": {
			responses:             []response{{code: http.StatusGatewayTimeout, changePod: bindTo(testNode, testGrant)}},
			expectedPreconditions: []string{"1"},
		},
		"conflict is retried at the new resourceVersion": {
			responses:             []response{{code: http.StatusConflict, changePod: incrementVersion}, created},
			expectedPreconditions: []string{"1", "2"},
		},
		"throttled request is retried": {
			responses:             []response{{code: http.StatusTooManyRequests}, created},
			expectedPreconditions: []string{"1", "1"},
		},
		"timeout doubles until a slow webhook fits": {
			responses:             []response{{code: http.StatusCreated, delay: 15 * time.Second}},
			expectedPreconditions: []string{"1", "1", "1"},
		},
		"forbidden request is not retried": {
			responses:             []response{{code: http.StatusForbidden}},
			expectedError:         "post pods pod",
			expectedPreconditions: []string{"1"},
		},
		"forbidden request is retried while the pod cannot be read": {
			responses:             []response{{code: http.StatusForbidden}},
			failedReads:           2,
			expectedError:         "post pods pod",
			expectedPreconditions: []string{"1", "1", "1"},
		},
		"unknown outcome is invalidated after the retry timeout": {
			responses:             []response{timedOut},
			expectedError:         "deadline exceeded",
			expectedPreconditions: []string{"1", "1", "1"},
			expectedStatusUpdates: 1,
		},
		"bind does not fail until the invalidation succeeds": {
			responses:             []response{timedOut},
			failedStatusUpdates:   1,
			expectedError:         "deadline exceeded",
			expectedPreconditions: []string{"1", "1", "1", "1"},
			expectedStatusUpdates: 2,
		},
		"rejection after an unknown outcome invalidates the earlier request": {
			responses:             []response{serverError, {code: http.StatusForbidden}},
			expectedError:         "post pods pod",
			expectedPreconditions: []string{"1", "1"},
			expectedStatusUpdates: 1,
		},
		"pod is deleted": {
			responses:             []response{{code: http.StatusNotFound, deletePod: true}},
			expectedError:         "the pod was deleted",
			expectedPreconditions: []string{"1"},
		},
		"pod is recreated with another UID": {
			responses:             []response{{code: http.StatusConflict, changePod: func(pod *corev1.Pod) { pod.UID = "other" }}},
			expectedError:         "the pod was deleted",
			expectedPreconditions: []string{"1"},
		},
		"pod is terminating": {
			responses: []response{{
				code:      http.StatusConflict,
				changePod: func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) },
			}},
			expectedError:         "the pod is being deleted",
			expectedPreconditions: []string{"1"},
		},
		"pod is bound to the same node with another grant": {
			responses:             []response{{code: http.StatusConflict, changePod: bindTo(testNode, "other-grant")}},
			expectedError:         `bound to node "node-a" by another request`,
			expectedPreconditions: []string{"1"},
		},
		"gate waits once for all retries": {
			responses:             []response{{code: http.StatusTooManyRequests}, created},
			gate:                  fakeGate{requiresWait: true},
			expectedPreconditions: []string{"1", "1"},
			expectedGateWaits:     1,
		},
		"gate cancels the bind before the first request": {
			gate:          fakeGate{rejectFromCheck: 1},
			expectedError: "the bind was canceled: node is full",
		},
		"gate cannot cancel a bind that may be committed": {
			responses:             []response{serverError, created},
			gate:                  fakeGate{rejectFromCheck: 2},
			expectedPreconditions: []string{"1", "1"},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := newFakeServer(tc.responses...)
				server.failedReads = tc.failedReads
				server.failedStatusUpdates = tc.failedStatusUpdates

				checkError(t, bindPod(t.Context(), newBinder(server, &tc.gate)), tc.expectedError)

				if diff := cmp.Diff(tc.expectedPreconditions, server.preconditions); diff != "" {
					t.Errorf("unexpected resourceVersions in the Bindings (-expected +actual):\n%s", diff)
				}
				if server.statusUpdateCount != tc.expectedStatusUpdates {
					t.Errorf("status update count is %d, expected %d", server.statusUpdateCount, tc.expectedStatusUpdates)
				}
				if tc.gate.waitCount != tc.expectedGateWaits {
					t.Errorf("gate wait count is %d, expected %d", tc.gate.waitCount, tc.expectedGateWaits)
				}
			})
		})
	}
}

func TestDrainWaitsForRequestInFlightAndStopsNewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newFakeServer(response{code: http.StatusCreated, delay: 3 * time.Second})
		binder := newBinder(server, &fakeGate{})
		firstResult := make(chan error, 1)
		go func() { firstResult <- bindPod(t.Context(), binder) }()
		synctest.Wait()

		start := time.Now()
		binder.Drain()
		if elapsed := time.Since(start); elapsed != 3*time.Second {
			t.Errorf("Drain returned after %s, expected 3s", elapsed)
		}
		checkError(t, <-firstResult, "")

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		checkError(t, bindPod(ctx, binder), "deadline exceeded")
		if len(server.preconditions) != 1 {
			t.Errorf("request count is %d, expected 1", len(server.preconditions))
		}
	})
}

func TestWaitUntilBindableReleasesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		binder := newBinder(newFakeServer(), &fakeGate{requiresWait: true})
		for range maxInFlight + 1 {
			checkError(t, binder.WaitUntilBindable(t.Context(), newPod(), testNode), "")
		}
	})
}
