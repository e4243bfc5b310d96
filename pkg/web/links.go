package web

import (
	"maps"
	"net/url"
	"strconv"
	"strings"
)

// The query parameters that several pages have.
const (
	searchParameter    = "q"
	pageParameter      = "page"
	sortParameter      = "sort"
	namespaceParameter = "namespace"
)

func formatCardURL(name string) string {
	return "/cards/" + url.PathEscape(name)
}

func formatPodURL(namespace, name string) string {
	return "/pods/" + url.PathEscape(namespace) + "/" + url.PathEscape(name)
}

// formatWorkloadURL takes a workload as KIND/NAME.
func formatWorkloadURL(namespace, workload string) string {
	kind, name, _ := strings.Cut(workload, "/")
	return "/workloads/" + url.PathEscape(namespace) + "/" + url.PathEscape(kind) + "/" + url.PathEscape(name)
}

func formatNamespaceURL(namespace string) string {
	return "/usage?" + url.Values{namespaceParameter: {namespace}}.Encode()
}

func formatNodeURL(name string) string {
	return "/?" + url.Values{nodeParameter: {name}}.Encode()
}

// location is the path and the query of a page. The query has all of the page's state, so that its URL can be shared.
type location struct {
	path  string
	query url.Values
}

func newLocation(requestURL *url.URL) location {
	return location{path: requestURL.EscapedPath(), query: requestURL.Query()}
}

// Get returns the value of a query parameter, or "".
func (l location) Get(parameter string) string {
	return l.query.Get(parameter)
}

// With returns the first page of l with a parameter set to value, or removed if value is empty.
func (l location) With(parameter, value string) location {
	query := maps.Clone(l.query)
	query.Del(pageParameter)
	query.Del(parameter)
	if value != "" {
		query.Set(parameter, value)
	}
	return location{path: l.path, query: query}
}

// String returns the URL, relative to the server.
func (l location) String() string {
	relativeURL := l.path
	if len(l.query) > 0 {
		relativeURL += "?" + l.query.Encode()
	}
	return relativeURL
}

// pagination describes the part of a list that a page shows.
type pagination struct {
	// First and Last are the 1-based positions of the first and the last item that are shown.
	First      int
	Last       int
	TotalCount int
	// PreviousURL and NextURL are empty at the ends of the list.
	PreviousURL string
	NextURL     string
}

// paginate returns the items on the page that current selects. A page number out of range selects the nearest page.
func paginate[Item any](items []Item, current location, pageSize int) ([]Item, pagination) {
	pageCount := max(1, (len(items)+pageSize-1)/pageSize)
	// An invalid number is parsed as 0.
	pageNumber, _ := strconv.Atoi(current.Get(pageParameter))
	pageNumber = min(max(pageNumber, 1), pageCount)
	start := (pageNumber - 1) * pageSize
	end := min(start+pageSize, len(items))

	result := pagination{First: start + 1, Last: end, TotalCount: len(items)}
	if pageNumber > 1 {
		result.PreviousURL = current.With(pageParameter, strconv.Itoa(pageNumber-1)).String()
	}
	if pageNumber < pageCount {
		result.NextURL = current.With(pageParameter, strconv.Itoa(pageNumber+1)).String()
	}
	return items[start:end], result
}
