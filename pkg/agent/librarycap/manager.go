// Package librarycap caps containers with HAMi-core, a library that intercepts a program's CUDA calls. It is used on
// NVIDIA cards that have no hard cap, if a GPUPolicy names a copy of the library on the node.
package librarycap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

// elfMagic is the start of every ELF file.
const elfMagic = "\x7fELF"

// Cards provides the cards and their settings.
type Cards interface {
	Inventory() *model.Inventory
	Settings(cardName string) model.Settings
}

// Containers lists the containers of a card.
type Containers interface {
	ListRunningOnCard(cardName string) []model.PodContainer
}

// Options are the dependencies of a Manager.
type Options struct {
	// HostRoot is the mount point of the node's root file system. If it is empty, no library can be preloaded.
	HostRoot   string
	Cards      Cards
	Containers Containers
}

// Status is the state of one card's library cap. The zero value means that the card does not use the library.
type Status struct {
	// Path is the library's path on the node, without symbolic links. It is empty if Err is not nil.
	Path string
	// Err is the reason why the library that the card's settings name cannot be preloaded.
	Err error
	// UncappedCount is the number of running containers that were created without the library. Only Manager.Status
	// sets it.
	UncappedCount int
}

// IsActive reports whether new containers get the library.
func (s Status) IsActive() bool {
	return s.Path != ""
}

// Manager is safe for concurrent use. It calls no other manager while it holds its lock.
type Manager struct {
	opts Options
	// calls is keyed by the library's path, which may be on a network file system.
	calls devicecall.Serializer

	mu sync.Mutex
	// statuses is keyed by card name.
	statuses map[string]Status
}

// NewManager returns a Manager that preloads no library until Sync is called.
func NewManager(opts Options) *Manager {
	return &Manager{opts: opts}
}

// Sync determines which cards use a library, and checks that each library exists.
func (m *Manager) Sync(ctx context.Context) {
	statuses := map[string]Status{}
	for cardName, card := range m.opts.Cards.Inventory().Cards {
		settings := m.opts.Cards.Settings(cardName)
		if settings.HAMiCoreLibrary != "" && !settings.Observe && isLibraryApplicable(card) {
			statuses[cardName] = m.checkLibrary(ctx, settings.HAMiCoreLibrary)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.statuses = statuses
}

// isLibraryApplicable reports whether card is an NVIDIA card with memory of its own and without a hard cap. HAMi-core
// needs NVML to report the card's memory, which NVML does not do on a board with unified memory.
func isLibraryApplicable(card *model.Card) bool {
	return card.IsResponding() && card.MemoryLimitErr != nil &&
		card.Hardware.Vendor == v1alpha1.VendorNVIDIA && !card.Hardware.UnifiedMemory
}

func (m *Manager) checkLibrary(ctx context.Context, path string) Status {
	if m.opts.HostRoot == "" {
		return Status{Err: errors.New("the agent has no access to the node's file system")}
	}
	ctx, cancel := context.WithTimeout(ctx, devicecall.SampleTimeout)
	defer cancel()
	resolvedPath, err := m.calls.Call(ctx, path, func() (string, error) { return resolveLibrary(m.opts.HostRoot, path) })
	if err != nil {
		return Status{Err: fmt.Errorf("checking hamiCoreLibrary %s: %w", path, err)}
	}
	return Status{Path: resolvedPath}
}

// resolveLibrary follows the symbolic links in path, which is on the node, and returns an error unless the result is an
// ELF file that every user may read. Every tenant can read the file, so a policy must not be able to name any other.
func resolveLibrary(hostRoot, path string) (string, error) {
	fullPath := hostfs.Resolve(hostRoot, path)
	info, err := os.Stat(fullPath)
	if err != nil {
		return "", err
	}
	const readableByOthers = 0o004
	if !info.Mode().IsRegular() || info.Mode()&readableByOthers == 0 {
		return "", fmt.Errorf("the mode is %s, but a regular file that every user may read is required", info.Mode())
	}
	file, err := os.Open(fullPath)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // The file is only read.
	magic := make([]byte, len(elfMagic))
	_, err = io.ReadFull(file, magic)
	if err != nil || string(magic) != elfMagic {
		return "", errors.New("the file is not an ELF library")
	}
	return hostfs.TrimRoot(hostRoot, fullPath), nil
}

// Status returns the state of a card's library cap.
func (m *Manager) Status(cardName string) Status {
	status := m.findStatus(cardName)
	if !status.IsActive() {
		return status
	}
	for _, container := range m.opts.Containers.ListRunningOnCard(cardName) {
		if !container.HasLibraryCap {
			status.UncappedCount++
		}
	}
	return status
}

func (m *Manager) findStatus(cardName string) Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.statuses[cardName]
}
