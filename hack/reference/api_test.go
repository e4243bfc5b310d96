package main

import (
	"testing"

	"github.com/berth-sh/berth/test/fixture"
)

func TestRenderAPIPageListsFieldsOutsideSpecAndStatus(t *testing.T) {
	page, err := renderAPIPage()
	fixture.RequireNoError(t, err)
	fixture.RequireNoError(t, fixture.CheckContains(page, "| `spec.nodeName` |", "| `day.entries[].model` |", "| `tenants[].podUID` |"))
}
