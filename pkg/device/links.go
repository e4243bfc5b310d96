package device

import (
	"context"

	"github.com/berth-sh/berth/pkg/core/topology"
)

// LinkReader is a Device that can have NVLinks. The link group of a card depends on the links of the other cards, so
// ReadHardware does not set it.
type LinkReader interface {
	// ReadLinks returns the active links of the card.
	ReadLinks(ctx context.Context) (topology.Links, error)
}
