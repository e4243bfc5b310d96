// Package web serves the read-only page of `kubectl berth ui`.
//
// The server renders the reports of package view as complete HTML documents. The script in static/ requests the current
// document again with long polling, and patches the differences into the page. It formats and decides nothing itself.
package web

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/pkg/view/watchcache"
)

// readHeaderTimeout closes the connection of a client that sends no request.
const readHeaderTimeout = 10 * time.Second

//go:embed static
var staticFiles embed.FS

// Options configure a Server.
type Options struct {
	Clients *view.Clients
	// ContextName is the kubeconfig context that the page's header names.
	ContextName string
	// Namespace is shown to a user who may not read all namespaces.
	Namespace string
	// Clock is used for the ages that pages show.
	Clock clock.PassiveClock
}

// Server serves the page for one cluster, with one user's credentials.
type Server struct {
	options    Options
	token      string
	renderer   *renderer
	cache      *watchcache.Cache
	reader     *view.Reader
	updates    *updateNotifier
	connection *connectionMonitor
	reports    *reports
}

// NewServer returns a Server with a new random token. It sends no request.
func NewServer(options Options) (*Server, error) {
	pageRenderer, err := newRenderer(options.Clock)
	if err != nil {
		return nil, err
	}
	cache := watchcache.New()
	reader := view.NewWatchingReader(options.Clients, cache)
	updates := newUpdateNotifier()
	return &Server{
		options:    options,
		token:      rand.Text(),
		renderer:   pageRenderer,
		cache:      cache,
		reader:     reader,
		updates:    updates,
		connection: &connectionMonitor{reader: reader, cache: cache, updates: updates},
		reports:    newReports(reader, updates, options),
	}, nil
}

// FormatURL returns the URL of the first page, with the token, for a server that listens on address.
func (s *Server) FormatURL(address net.Addr) string {
	pageURL := url.URL{Scheme: "http", Host: address.String(), Path: "/", RawQuery: url.Values{tokenParameter: {s.token}}.Encode()}
	return pageURL.String()
}

// Serve serves requests from listener until ctx is done, and closes listener. It can be called only once.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer s.cache.Stop()

	httpServer := &http.Server{Handler: s.newHandler(), ReadHeaderTimeout: readHeaderTimeout}
	background.Go(func() { s.updates.forwardChanges(ctx, s.cache.Changes()) })
	background.Go(func() { s.connection.probeUntilDone(ctx) })
	background.Go(func() { s.reports.preload(ctx) })
	background.Go(func() {
		<-ctx.Done()
		// Every request is a read, so none has to finish.
		_ = httpServer.Close()
	})
	if err := httpServer.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
	}
	return nil
}

func (s *Server) newHandler() http.Handler {
	mux := http.NewServeMux()
	// The static files are the same for everyone, and the page that asks for the token needs them.
	mux.Handle("GET /static/{file}", http.FileServerFS(staticFiles))
	for pattern, buildPage := range map[string]pageBuilder{
		"GET /{$}":          s.buildFleetPage,
		"GET /cards/{name}": s.buildCardPage,
		"GET /usage":        s.buildUsagePage,
		"GET /workloads/{namespace}/{workload...}": s.buildWorkloadPage,
		"GET /pods":                    s.buildPendingPodsPage,
		"GET /pods/{namespace}/{name}": s.buildPodPage,
		"GET /search":                  s.buildSearchPage,
		"GET /":                        buildUnknownPathPage,
	} {
		mux.Handle(pattern, s.requireToken(s.newPageHandler(buildPage)))
	}
	return addSecurityHeaders(requireLocalOrigin(mux))
}
