// Package budgetfile maintains the file from which a container reads its current budget. Environment variables cannot
// change while a container runs, but a budget can.
package budgetfile

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	// EnvPath is the environment variable whose value is ContainerPath.
	EnvPath = "BERTH_BUDGET_FILE"
	// ContainerDir is the mount point of the file's directory. The directory is mounted instead of the file, because an
	// atomic update replaces the file. Like the kubelet's termination log, it is in /dev, where a mount point can be
	// created in every container.
	ContainerDir = "/dev/berth"
	// FileName is the name of the file in its directory.
	FileName = "budget.json"
	// ContainerPath is the path of the file in a container.
	ContainerPath = ContainerDir + "/" + FileName
)

// Content is the content of the file. Programs parse it, so only fields may be added.
type Content struct {
	// Revision is the revision of the pod's grant.
	Revision int64 `json:"revision"`
	// Budget and Cap are the sums over Cards.
	Budget size.Bytes `json:"budgetBytes"`
	Cap    size.Bytes `json:"capBytes"`
	// Cards is sorted by name.
	Cards []Card `json:"cards"`
}

// Card is the container's limit on one card.
type Card struct {
	// Name is the name of the GPUCard.
	Name string `json:"name"`
	// Budget is the guaranteed VRAM, and Cap is the VRAM that the container may use now.
	Budget  size.Bytes `json:"budgetBytes"`
	Cap     size.Bytes `json:"capBytes"`
	Reclaim Reclaim    `json:"reclaim,omitzero"`
}

// Reclaim tells a container to release borrowed VRAM. The zero value means that there is no such notice.
type Reclaim struct {
	// Target is the usage that the container must not exceed at Deadline.
	Target   size.Bytes `json:"targetBytes"`
	Deadline time.Time  `json:"deadline"`
}

// FindCard returns the entry of the card named cardName, or the zero value.
func (c Content) FindCard(cardName string) Card {
	for _, card := range c.Cards {
		if card.Name == cardName {
			return card
		}
	}
	return Card{}
}

// withCard returns a copy of c that has revision, and in which card replaces any entry of the same name.
func (c Content) withCard(revision int64, card Card) Content {
	cards := slices.DeleteFunc(slices.Clone(c.Cards), func(other Card) bool { return other.Name == card.Name })
	cards = append(cards, card)
	slices.SortFunc(cards, func(a, b Card) int { return cmp.Compare(a.Name, b.Name) })

	updated := Content{Revision: revision, Cards: cards}
	for _, other := range cards {
		updated.Budget += other.Budget
		updated.Cap += other.Cap
	}
	return updated
}
