package harness

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/berth-sh/berth/test/fixture"
)

func TestBindProxyForwardsDelayedRequestWithTruncatedResponse(t *testing.T) {
	apiServer := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, _ *http.Request) {
		// Announce a body and send none.
		writer.Header().Set("Content-Length", "100")
		writer.WriteHeader(http.StatusCreated)
	}))
	defer apiServer.Close()
	target, err := url.Parse(apiServer.URL)
	fixture.RequireNoError(t, err)

	delayedRequests := make(chan func() int, 1)
	delayBind := func(_ string, forward func() int) int {
		delayedRequests <- forward
		return http.StatusGatewayTimeout
	}
	proxy := httptest.NewServer(newBindProxy(newReverseProxy(target, apiServer.Client().Transport), delayBind))
	defer proxy.Close()
	response, err := proxy.Client().Post(proxy.URL+"/pods/name/binding", "application/json", nil)
	fixture.RequireNoError(t, err)
	fixture.RequireNoError(t, response.Body.Close())

	forward := <-delayedRequests
	fixture.RequireNoError(t, fixture.CheckValue("API server status code", forward(), http.StatusCreated))
}
