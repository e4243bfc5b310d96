package manual

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/test/harness"
)

// listPages returns the paths of the manual's Markdown files, relative to the repository's root.
func listPages(t *testing.T) []string {
	t.Helper()
	repository := os.DirFS(harness.RepositoryRoot())
	var pages []string
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		matches, err := fs.Glob(repository, pattern)
		if err != nil || len(matches) == 0 {
			t.Fatalf("pattern %s matches %d pages, with error %v", pattern, len(matches), err)
		}
		pages = append(pages, matches...)
	}
	return pages
}

func readFile(t *testing.T, relativePath string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(harness.RepositoryRoot(), relativePath))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// listAnchors returns the anchors that GitHub generates for the headings of a page.
func listAnchors(content string) []string {
	punctuation := regexp.MustCompile(`[^a-z0-9 -]`)
	var anchors []string
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(content, -1) {
		text := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(text, " ", "-"))
	}
	return anchors
}

func TestRelativeLinksResolve(t *testing.T) {
	relativeLink := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, page := range listPages(t) {
		t.Run(page, func(t *testing.T) {
			for _, link := range relativeLink.FindAllStringSubmatch(readFile(t, page), -1) {
				target := page
				if link[1] != "" {
					target = path.Join(path.Dir(page), link[1])
				}
				if _, err := os.Stat(filepath.Join(harness.RepositoryRoot(), target)); err != nil {
					t.Errorf("link to %s: %v", link[1], err)
					continue
				}
				anchor := link[2]
				if anchor != "" && !slices.Contains(listAnchors(readFile(t, target)), anchor) {
					t.Errorf("%s has no heading with the anchor #%s", target, anchor)
				}
			}
		})
	}
}
