package web

import (
	"context"
	"errors"
	"net/http"
	"time"
)

const (
	// loadingTimeout is how long a request waits for its reports before it gets the page that says they are loading.
	loadingTimeout = 2 * time.Second
	// navigationTimeout replaces loadingTimeout for the browser's own request. The browser then loads the style sheets and
	// the script while the cluster is being read.
	navigationTimeout = 100 * time.Millisecond
	// pollTimeout is how long a conditional request waits for its page to change.
	pollTimeout = 20 * time.Second
	// minRenderInterval limits the rate of updates on a cluster that changes constantly.
	minRenderInterval = 200 * time.Millisecond
)

// pageBuilder returns the page for a request. Its error is shown as a page too.
type pageBuilder func(ctx context.Context, request *http.Request) (page, error)

// newPageHandler serves the page of buildPage. A request with If-None-Match is a long poll: it is answered as soon as
// the page has another ETag, or else with 304 after pollTimeout.
func (s *Server) newPageHandler(buildPage pageBuilder) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		knownETag := request.Header.Get("If-None-Match")
		if knownETag == "" {
			timeout := loadingTimeout
			if request.Header.Get("Sec-Fetch-Mode") == "navigate" {
				timeout = navigationTimeout
			}
			ctx, cancel := context.WithTimeout(request.Context(), timeout)
			defer cancel()
			s.renderPage(ctx, request, buildPage).write(writer)
			return
		}
		if changed := s.waitForChangedPage(request, buildPage, knownETag); changed != nil {
			changed.write(writer)
			return
		}
		writer.WriteHeader(http.StatusNotModified)
	})
}

// waitForChangedPage returns the first rendering whose ETag is not knownETag, or nil after pollTimeout.
func (s *Server) waitForChangedPage(request *http.Request, buildPage pageBuilder, knownETag string) *response {
	ctx, cancel := context.WithTimeout(request.Context(), pollTimeout)
	defer cancel()
	for {
		// The delay comes first, so that it also separates two consecutive polls.
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(minRenderInterval):
		}
		nextUpdate := s.updates.subscribe()
		rendered := s.renderPage(ctx, request, buildPage)
		// After a timeout the rendering is the loading page, which should replace only a page that is known to be stale.
		isObsolete := ctx.Err() != nil && s.connection.getStatus().ConnectionErr == nil
		if rendered.etag != knownETag && !isObsolete {
			return rendered
		}
		select {
		case <-ctx.Done():
			return nil
		case <-nextUpdate:
		}
	}
}

func (s *Server) renderPage(ctx context.Context, request *http.Request, buildPage pageBuilder) *response {
	content, err := buildPage(ctx, request)
	pageDocument := document{Page: content, ContextName: s.options.ContextName}
	// The page itself reports an error of this report, if it depends on it.
	if pending, pendingErr := s.reports.getPendingPods(ctx); pendingErr == nil {
		pageDocument.OnlyNamespace = pending.namespace
		pageDocument.PendingPodCount = len(pending.report)
	}
	pageDocument.Connection = s.connection.getStatus()
	switch {
	case err == nil:
	case pageDocument.Connection.ConnectionErr != nil && !isFinalError(err):
		pageDocument.Page = newDisconnectedPage()
	case errors.Is(err, ctx.Err()):
		pageDocument.Page = newLoadingPage()
	default:
		pageDocument.Page = newErrorPage(err)
	}
	return s.renderer.render(pageDocument)
}
