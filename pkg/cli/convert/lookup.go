package convert

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	rewrite "github.com/berth-sh/berth/pkg/offline/convert"
	"github.com/berth-sh/berth/pkg/view"
)

// clusterTimeout is the default request timeout. The cluster is optional, so an unreachable one must not block for long.
const clusterTimeout = 5 * time.Second

// lookup supplies the values that manifests do not contain: from the flags, the cluster and the user, in that order.
type lookup struct {
	options *Options
	// cluster is nil with --local, or if no cluster is configured.
	cluster *clusterLookup
	// prompter is nil unless standard input is a terminal.
	prompter *prompter
}

var _ rewrite.ClusterInfo = (*lookup)(nil)

func (l *lookup) LookupBudget(container rewrite.ContainerRef) (vram size.Bytes, source string) {
	vram = l.options.Budgets.useBudget(container)
	if vram > 0 {
		return vram, "--vram"
	}
	if l.cluster != nil {
		vram = l.cluster.getRecommendation(container)
		if vram > 0 {
			return vram, "its WorkingSet"
		}
	}
	if l.prompter != nil {
		vram = l.prompter.promptForBudget(container)
	}
	return vram, "your answer"
}

func (l *lookup) SlotMinimum() size.Bytes {
	return l.options.SlotMinimum
}

func (l *lookup) CardCapacity() size.Bytes {
	return max(0, l.options.CardVRAM-l.options.CardReserved)
}

func (l *lookup) LookupSharingOverride(container rewrite.ContainerRef) (isShared, isSet bool) {
	// A budget for one workload or container implies that it shares a card.
	if _, ok := l.options.Budgets.findName(container); ok {
		return true, true
	}
	return l.options.Shared, l.options.IsSharedSet
}

func (l *lookup) ListNodes() ([]corev1.Node, error) {
	if l.cluster == nil {
		return nil, nil
	}
	return l.cluster.listNodes()
}

// clusterLookup reads the cluster. Its fields are closures, because the methods of ClusterInfo take no context.
type clusterLookup struct {
	// getRecommendation returns the recommendation of a container's WorkingSet, or 0.
	getRecommendation func(rewrite.ContainerRef) size.Bytes
	listNodes         func() ([]corev1.Node, error)
}

// newClusterLookup returns a clusterLookup that does not contact the cluster until a manifest needs a value from it.
func newClusterLookup(ctx context.Context, f factory.Factory, errOut io.Writer) *clusterLookup {
	getClients := sync.OnceValues(func() (*view.Clients, error) { return f.NewClientsWithTimeout(clusterTimeout) })
	getRecommendation := func(container rewrite.ContainerRef) size.Bytes {
		clients, err := getClients()
		if err != nil {
			return 0
		}
		// Creating the clients has already validated the kubeconfig.
		currentNamespace, _, _ := f.Namespace()
		kind := container.Kind
		if container.IsHelmValues {
			// Most charts create a Deployment with the name of the release.
			kind = "Deployment"
		}
		name := objectname.ForWorkingSet(kind, container.Workload, container.Name)
		vram, err := view.NewReader(clients).GetRecommendedVRAM(ctx, cmp.Or(container.Namespace, currentNamespace), name)
		if err != nil {
			printers.PrintWarningf(errOut, "the WorkingSet of %s could not be read: %s", container, err)
		}
		return vram
	}
	listNodes := func() ([]corev1.Node, error) {
		clients, err := getClients()
		if err != nil {
			return nil, err
		}
		return view.NewReader(clients).ListNodeMetadata(ctx)
	}
	return &clusterLookup{getRecommendation: getRecommendation, listNodes: sync.OnceValues(listNodes)}
}

// prompter asks the user for budgets.
type prompter struct {
	input  *bufio.Scanner
	errOut io.Writer
}

func newPrompter(in io.Reader, errOut io.Writer) *prompter {
	return &prompter{input: bufio.NewScanner(in), errOut: errOut}
}

// promptForBudget repeats its prompt until the answer is a valid size. It returns 0 for an empty answer or end of input.
func (p *prompter) promptForBudget(container rewrite.ContainerRef) size.Bytes {
	for {
		_, _ = fmt.Fprintf(p.errOut, "How much VRAM does %s need? ", printers.Sanitize(container.String()))
		hasLine := p.input.Scan()
		if !hasLine || p.input.Text() == "" {
			return 0
		}
		budget, err := parseSize(p.input.Text())
		if err == nil {
			return budget
		}
		printers.PrintWarningf(p.errOut, "%s", err)
	}
}
