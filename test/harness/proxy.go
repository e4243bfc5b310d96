package harness

import (
	"bytes"
	"context"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/sandbox"
)

// BindInterceptor handles the bind request of a pod, and returns the HTTP status code for the scheduler.
//
// forward sends the request to the API server, at most once, and returns the API server's status code. The interceptor
// may call forward before it returns, afterwards, or never. If it returns the result of forward, the scheduler receives
// the API server's whole response.
type BindInterceptor func(podName string, forward func() int) int

// StartBindProxy starts a loopback proxy that passes bind requests to interceptor and forwards all other requests with
// the scheduler's credentials. It returns a client configuration for the proxy, for use with StartScheduler.
func (c *Cluster) StartBindProxy(interceptor BindInterceptor) *rest.Config {
	c.t.Helper()
	schedulerConfig, err := c.NewServiceAccountConfig(c.Context(), sandbox.Scheduler)
	c.RequireNoError(err)

	server := httptest.NewServer(newBindProxy(c.NewAPIServerProxy(schedulerConfig), interceptor))
	c.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return &rest.Config{Host: server.URL}
}

// NewAPIServerProxy returns a handler that forwards each request to the API server, with the credentials in config.
func (c *Cluster) NewAPIServerProxy(config *rest.Config) http.Handler {
	c.t.Helper()
	transport, err := rest.TransportFor(config)
	c.RequireNoError(err)
	target, err := url.Parse(config.Host)
	c.RequireNoError(err)
	return newReverseProxy(target, transport)
}

func newReverseProxy(target *url.URL, transport http.RoundTripper) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite:       func(request *httputil.ProxyRequest) { request.SetURL(target) },
		Transport:     transport,
		FlushInterval: -1, // Flush after each write, so that watch events are not delayed.
		ErrorLog:      log.New(io.Discard, "", 0),
	}
}

func newBindProxy(proxy http.Handler, interceptor BindInterceptor) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		if path.Base(request.URL.Path) != "binding" {
			proxy.ServeHTTP(writer, request)
			return
		}
		detachedRequest, err := detachRequest(request)
		if err != nil {
			return
		}
		var forwardedResponse atomic.Pointer[httptest.ResponseRecorder]
		forward := sync.OnceValue(func() int {
			response := httptest.NewRecorder()
			proxy.ServeHTTP(response, detachedRequest)
			forwardedResponse.Store(response)
			return response.Code
		})
		podName := path.Base(path.Dir(request.URL.Path))
		statusCode := interceptor(podName, forward)

		response := forwardedResponse.Load()
		if response == nil || response.Code != statusCode {
			writer.WriteHeader(statusCode)
			return
		}
		// Without the Status in the body, client-go would report a Conflict as AlreadyExists.
		maps.Copy(writer.Header(), response.Header())
		writer.WriteHeader(statusCode)
		_, _ = writer.Write(response.Body.Bytes()) // The scheduler may have disconnected.
	})
}

// detachRequest returns a copy of request that remains usable after its handler has returned.
func detachRequest(request *http.Request) (*http.Request, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	// With http.ServerContextKey set, ReverseProxy reports a truncated response by panicking with http.ErrAbortHandler.
	// Only the server's goroutine recovers that panic, and the copy may be forwarded from another goroutine.
	ctx := context.WithValue(context.WithoutCancel(request.Context()), http.ServerContextKey, nil)
	detached := request.Clone(ctx)
	detached.Body = io.NopCloser(bytes.NewReader(body))
	return detached, nil
}
