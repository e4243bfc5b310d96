package web_test

import (
	"context"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/web"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

// twoNodeFleet has two nodes, each with one card of 11.9Gi.
const twoNodeFleet = "nodes: [{name: arc, count: 2, cards: [arc-b580]}]"

// The cards of twoNodeFleet.
const (
	firstCard  = "arc-0-0000-03-00-0"
	secondCard = "arc-1-0000-03-00-0"
)

// testServer is a web.Server on a loopback port.
type testServer struct {
	t *testing.T
	// printedURL has the token.
	printedURL *url.URL
}

func startServer(t *testing.T, cluster *fakecluster.Cluster) testServer {
	t.Helper()
	server, err := web.NewServer(web.Options{Clients: cluster.Clients(), ContextName: "lab", Namespace: "default", Clock: clock.RealClock{}})
	fixture.RequireNoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.RequireNoError(t, err)
	printedURL, err := url.Parse(server.FormatURL(listener.Addr()))
	fixture.RequireNoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	serveErr := make(chan error)
	go func() { serveErr <- server.Serve(ctx, listener) }()
	t.Cleanup(func() {
		cancel()
		fixture.RequireNoError(t, <-serveErr)
	})
	return testServer{t: t, printedURL: printedURL}
}

func (s testServer) getToken() string {
	return s.printedURL.Query().Get("token")
}

type testResponse struct {
	statusCode int
	header     http.Header
	body       string
}

// getText returns the body without tags, and with single spaces between words.
func (r testResponse) getText() string {
	withoutTags := regexp.MustCompile(`<[^>]*>`).ReplaceAllString(r.body, " ")
	return strings.Join(strings.Fields(html.UnescapeString(withoutTags)), " ")
}

// sendRequest sends a GET request with the token in its header, after edit has changed it.
func (s testServer) sendRequest(path string, edit func(*http.Request)) testResponse {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+s.printedURL.Host+path, nil)
	fixture.RequireNoError(s.t, err)
	request.Header.Set("Authorization", "Bearer "+s.getToken())
	if edit != nil {
		edit(request)
	}
	response, err := http.DefaultClient.Do(request)
	fixture.RequireNoError(s.t, err)
	body, err := io.ReadAll(response.Body)
	fixture.RequireNoError(s.t, err, response.Body.Close())
	return testResponse{statusCode: response.StatusCode, header: response.Header, body: string(body)}
}

// waitForText requests path until its text contains all substrings, and returns that response.
func (s testServer) waitForText(path string, substrings ...string) testResponse {
	s.t.Helper()
	var response testResponse
	fixture.WaitUntil(s.t, func() error {
		response = s.sendRequest(path, nil)
		return fixture.CheckContains(response.getText(), substrings...)
	})
	return response
}
