package web

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view/watchcache"
)

//go:embed templates
var templateFiles embed.FS

// section is an entry of the navigation bar.
type section string

const (
	sectionFleet   section = "fleet"
	sectionUsage   section = "usage"
	sectionPending section = "pending"
)

// page is the part of a document that depends on its URL.
type page struct {
	// Template is the name of the template that is executed with Content.
	Template string
	Content  any
	Title    string
	Section  section
	// SearchText is the value of the search field in the header.
	SearchText string
	// StatusCode is 0 for 200.
	StatusCode int
}

// document is the data of layout.html.
type document struct {
	Page page
	// IsAnonymous is set for a request without the token, which gets no data about the cluster or the user.
	IsAnonymous bool
	ContextName string
	// OnlyNamespace is set if the user may read only this namespace.
	OnlyNamespace   string
	PendingPodCount int
	Connection      watchcache.Status
}

// response is a rendered document.
type response struct {
	statusCode int
	etag       string
	body       string
}

func (r *response) write(writer http.ResponseWriter) {
	writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	writer.Header().Set("ETag", r.etag)
	writer.WriteHeader(r.statusCode)
	// A write fails only if the client has gone.
	_, _ = io.WriteString(writer, r.body)
}

type renderer struct {
	templates *template.Template
}

func newRenderer(pageClock clock.PassiveClock) (*renderer, error) {
	templates, err := template.New("").Funcs(template.FuncMap{
		"cardURL":         formatCardURL,
		"podURL":          formatPodURL,
		"workloadURL":     formatWorkloadURL,
		"namespaceURL":    formatNamespaceURL,
		"nodeURL":         formatNodeURL,
		"formatCount":     display.FormatCount,
		"formatContainer": display.FormatContainer,
		"formatGrant":     display.FormatGrant,
		"formatList":      display.FormatList,
		"formatQuantity":  size.FromQuantity,
		"formatAge":       func(past time.Time) string { return formatDuration(pageClock.Since(past)) },
		"formatSeconds":   func(seconds int64) string { return formatDuration(time.Duration(seconds) * time.Second) },
		"formatPercent":   formatPercent,
		"newBar":          newBar,
	}).ParseFS(templateFiles, "templates/*.html")
	if err != nil {
		return nil, fmt.Errorf("parsing the templates: %w", err)
	}
	return &renderer{templates: templates}, nil
}

func (r *renderer) render(pageDocument document) *response {
	var html strings.Builder
	err := errors.Join(
		r.templates.ExecuteTemplate(&html, "documentStart", pageDocument),
		r.templates.ExecuteTemplate(&html, pageDocument.Page.Template, pageDocument.Page),
		r.templates.ExecuteTemplate(&html, "documentEnd", pageDocument),
	)
	statusCode := cmp.Or(pageDocument.Page.StatusCode, http.StatusOK)
	body := escapeControlsInLines(html.String())
	if err != nil {
		statusCode = http.StatusInternalServerError
		body = template.HTMLEscapeString("Rendering the page failed: " + err.Error())
	}
	return &response{statusCode: statusCode, etag: fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(body))), body: body}
}

// escapeControlsInLines makes control characters visible, and removes indentation. html/template leaves those in place
// that reverse the direction of text, with which one name could pass for another.
func escapeControlsInLines(html string) string {
	var escaped strings.Builder
	for line := range strings.Lines(html) {
		if line = strings.TrimSpace(line); line != "" {
			escaped.WriteString(display.EscapeControls(line))
			escaped.WriteByte('\n')
		}
	}
	return escaped.String()
}

// formatDuration rounds down to a minute, so that an age does not change a page every second.
func formatDuration(elapsed time.Duration) string {
	if elapsed < time.Minute {
		return "<1m"
	}
	return duration.ShortHumanDuration(elapsed)
}
