package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
)

// A new GPUCard takes three or more server-side applies, so the cards of a large fleet would take many minutes. Of many
// nodes with the same hardware, only the first therefore publishes its cards. The sandbox then stores copies of those
// cards in etcd, before the agents of the other nodes connect. The agents and the controller correct any difference.

const (
	// minGroupSize is the number of nodes with the same hardware from which cards are copied.
	minGroupSize = 50
	// cardKeyPrefix is where the API server stores the GPUCards in etcd, as JSON.
	cardKeyPrefix     = "/registry/berth.sh/gpucards/"
	maxConcurrentPuts = 16
	// maxUnobservedCards keeps the copies to the pace of the API server's watches. It closes a watch that falls behind, and
	// then copies and encodes each card once more for that watch.
	maxUnobservedCards = 64
)

// nodeGroup is consecutive nodes of a fleet that have the same hardware.
type nodeGroup struct {
	template fleet.Node
	others   []fleet.Node
}

// groupNodes returns the groups that have at least minGroupSize members, and the nodes whose cards are not copied. Those
// include the template of each group.
func groupNodes(nodes []fleet.Node) (groups []nodeGroup, originalNodes []fleet.Node) {
	for len(nodes) > 0 {
		template := nodes[0]
		groupSize := 1
		for groupSize < len(nodes) && hasSameHardware(template, nodes[groupSize]) {
			groupSize++
		}
		if groupSize >= minGroupSize {
			groups = append(groups, nodeGroup{template: template, others: nodes[1:groupSize]})
			originalNodes = append(originalNodes, template)
		} else {
			originalNodes = append(originalNodes, nodes[:groupSize]...)
		}
		nodes = nodes[groupSize:]
	}
	return groups, originalNodes
}

func hasSameHardware(template, node fleet.Node) bool {
	return equality.Semantic.DeepEqual(template.WithName(node.Name).Cards, node.Cards)
}

// cardCopier copies the cards of each group's template to the group's other nodes.
type cardCopier struct {
	apiReader  client.Reader
	etcdClient *etcd.Client
	// nodeUIDs is keyed by node name.
	nodeUIDs map[string]types.UID
	// unobservedCards has one element for each stored card that has not reached the sandbox's cache yet.
	unobservedCards chan struct{}
	storedCount     atomic.Int64
}

// copyCards stores the cards of the other nodes of groups. The cards of the templates must be complete.
func (s *Sandbox) copyCards(ctx context.Context, cardCache cache.Cache, groups []nodeGroup, nodeUIDs map[string]types.UID) error {
	etcdClient, err := controlplane.ConnectToEtcd(s.Dir)
	if err != nil {
		return err
	}
	defer etcdClient.Close() //nolint:errcheck // Every write has been acknowledged.
	copier := &cardCopier{
		apiReader:       s.adminClient,
		etcdClient:      etcdClient,
		nodeUIDs:        nodeUIDs,
		unobservedCards: make(chan struct{}, maxUnobservedCards),
	}
	informer, err := cardCache.GetInformer(ctx, &v1alpha1.GPUCard{})
	if err != nil {
		return fmt.Errorf("getting the GPUCard informer: %w", err)
	}
	if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: copier.observeCard}); err != nil {
		return fmt.Errorf("watching GPUCards: %w", err)
	}

	totalCount := 0
	for _, group := range groups {
		totalCount += countCards(group.others)
	}
	defer s.startProgressReports(ctx, "%d of %d cards are copied", &copier.storedCount, totalCount)()
	for _, group := range groups {
		if err := copier.copyGroup(ctx, group); err != nil {
			return fmt.Errorf("copying the GPUCards of node %s: %w", group.template.Name, err)
		}
	}
	return nil
}

// observeCard lets one more card be stored. It never blocks, because the informer also has cards that are not copies.
func (c *cardCopier) observeCard(any) {
	select {
	case <-c.unobservedCards:
	default:
	}
}

func (c *cardCopier) copyGroup(ctx context.Context, group nodeGroup) error {
	templates := make([]v1alpha1.GPUCard, len(group.template.Cards))
	for index, hardware := range group.template.Cards {
		key := client.ObjectKey{Name: objectname.ForCard(group.template.Name, hardware.Address)}
		if err := c.apiReader.Get(ctx, key, &templates[index]); err != nil {
			return err
		}
		if err := trimManagedFields(&templates[index]); err != nil {
			return err
		}
	}

	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(maxConcurrentPuts)
	for _, node := range group.others {
		for index, hardware := range node.Cards {
			puts.Go(func() error {
				return c.storeCard(ctx, copyCard(&templates[index], node.Name, c.nodeUIDs[node.Name], hardware))
			})
		}
	}
	return puts.Wait()
}

// storeCard uses one transaction for each card. The objects of a transaction share a revision, so a watch that resumed
// within it would lose the rest.
func (c *cardCopier) storeCard(ctx context.Context, card *v1alpha1.GPUCard) error {
	select {
	case c.unobservedCards <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(stepTimeout):
		return fmt.Errorf("the API server has delivered no stored card for %s", stepTimeout)
	}
	value, err := json.Marshal(card)
	if err != nil {
		return err
	}
	if _, err := c.etcdClient.Put(ctx, cardKeyPrefix+card.Name, string(value)); err != nil {
		return err
	}
	c.storedCount.Add(1)
	return nil
}

// trimManagedFields keeps only the owners of those status fields that a later apply may remove. The other fields are in
// every apply of their manager, which then owns them again, and their entries make each card slower to decode.
func trimManagedFields(card *v1alpha1.GPUCard) error {
	card.ManagedFields = slices.DeleteFunc(card.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource != "status"
	})
	for _, entry := range card.ManagedFields {
		var fields map[string]map[string]json.RawMessage
		if err := json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields); err != nil {
			return fmt.Errorf("decoding the fields of manager %s: %w", entry.Manager, err)
		}
		for _, name := range []string{"f:conditions", "f:hardware", "f:totals"} {
			delete(fields["f:status"], name)
		}
		encoded, err := json.Marshal(fields)
		if err != nil {
			return err
		}
		entry.FieldsV1.SetRawBytes(encoded)
	}
	return nil
}

// copyCard returns template, as the agent of another node would have published it for the same hardware.
func copyCard(template *v1alpha1.GPUCard, nodeName string, nodeUID types.UID, hardware v1alpha1.Hardware) *v1alpha1.GPUCard {
	card := template.DeepCopy()
	card.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("GPUCard"))
	card.Name = objectname.ForCard(nodeName, hardware.Address)
	card.UID = uuid.NewUUID()
	card.ResourceVersion = ""
	card.Labels[v1alpha1.LabelNode] = objectname.NodeLabelValue(nodeName)
	card.OwnerReferences = kube.NewNodeOwnerReferences(&corev1.Node{Name: nodeName, UID: nodeUID})
	card.Spec.NodeName = nodeName
	card.Status.Hardware.ID = hardware.ID
	return card
}
