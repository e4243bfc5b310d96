package harness

import (
	"github.com/berth-sh/berth/test/fixture"
)

// RequireNoError fails the test immediately with the first non-nil error in errs.
func (c *Cluster) RequireNoError(errs ...error) {
	c.t.Helper()
	fixture.RequireNoError(c.t, errs...)
}

// RequireEqual fails the test immediately unless actual == expected. description names the compared value.
func (c *Cluster) RequireEqual[V comparable](description string, actual, expected V) {
	c.t.Helper()
	c.RequireNoError(fixture.CheckValue(description, actual, expected))
}

// RequireContains fails the test immediately unless text contains all substrings.
func (c *Cluster) RequireContains(text string, substrings ...string) {
	c.t.Helper()
	c.RequireNoError(fixture.CheckContains(text, substrings...))
}

// RequireErrorContains fails the test immediately unless err is non-nil and its message contains all substrings.
func (c *Cluster) RequireErrorContains(err error, substrings ...string) {
	c.t.Helper()
	c.RequireNoError(fixture.CheckErrorContains(err, substrings...))
}

// WaitUntil polls check as fixture.WaitUntil does, but fails the test as soon as a sandbox component fails.
func (c *Cluster) WaitUntil(check func() error) {
	c.t.Helper()
	fixture.WaitUntil(c.t, func() error {
		c.RequireNoError(c.Err())
		return check()
	})
}
