package web

import (
	"net/url"
	"testing"
)

// FuzzPagination checks that every query selects a page of the list, and that the link to the next page continues it.
func FuzzPagination(f *testing.F) {
	f.Add("page=2&q=a%20b", uint8(25))
	f.Add("page=99999999999999999999;&%zz", uint8(0))
	const pageSize = 10
	f.Fuzz(func(t *testing.T, query string, itemCount uint8) {
		items := make([]struct{}, itemCount)
		shown, current := paginate(items, newLocation(&url.URL{Path: "/usage", RawQuery: query}), pageSize)
		if len(shown) > pageSize || (len(shown) == 0) != (itemCount == 0) || (current.NextURL == "") != (current.Last == len(items)) {
			t.Fatalf("the page %+v has %d items", current, len(shown))
		}
		if current.NextURL == "" {
			return
		}
		nextURL, err := url.Parse(current.NextURL)
		if err != nil {
			t.Fatal(err)
		}
		if _, next := paginate(items, newLocation(nextURL), pageSize); next.First != current.Last+1 {
			t.Fatalf("the page after %+v is %+v", current, next)
		}
	})
}
