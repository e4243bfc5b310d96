package plugin

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube/streaming"
)

const cardResource = "gpucards"

// cardListerWatcher lists GPUCards in pages, and trims each page as it arrives. It replaces the generated informer's
// list, because decoding cards is most of the startup time in a large cluster.
type cardListerWatcher struct {
	*toolscache.ListWatch
	client rest.Interface
}

func newCardInformer(client rest.Interface) toolscache.SharedIndexInformer {
	listerWatcher := cardListerWatcher{
		ListWatch: toolscache.NewListWatchFromClient(client, cardResource, metav1.NamespaceAll, fields.Everything()),
		client:    client,
	}
	return toolscache.NewSharedIndexInformer(listerWatcher, &v1alpha1.GPUCard{}, 0, nil)
}

// IsWatchListSemanticsUnSupported disables client-go's streaming list, which would parse each card several times.
func (cardListerWatcher) IsWatchListSemanticsUnSupported() bool {
	return true
}

// ListWithContext returns one page of cards.
func (l cardListerWatcher) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// At resourceVersion 0, the API server ignores the page size.
	if options.ResourceVersion == "0" {
		options.ResourceVersion = ""
	}
	request := l.client.Get().Resource(cardResource)
	page, err := streaming.List[v1alpha1.GPUCardList](ctx, request, options, streaming.SkipValues[[]v1alpha1.Tenant]())
	if err != nil {
		return nil, fmt.Errorf("listing GPUCards: %w", err)
	}
	for index := range page.Items {
		trimCard(&page.Items[index])
	}
	return page, nil
}

// transformCard is trimCard as a toolscache.TransformFunc.
func transformCard(object any) (any, error) {
	if card, ok := object.(*v1alpha1.GPUCard); ok {
		trimCard(card)
	}
	return object, nil
}

// trimCard removes the fields that the allocation state does not read. They are most of a card that has many tenants.
func trimCard(card *v1alpha1.GPUCard) {
	card.ManagedFields = nil
	card.OwnerReferences = nil
	card.Annotations = nil
	card.Status.Tenants = nil
	card.Status.Totals = nil
	card.Status.MIG = nil
	card.Status.Recovery = nil

	var conditions []metav1.Condition
	for _, condition := range card.Status.Conditions {
		// The allocation state requires Ready to be present. The other conditions matter only when they are not True.
		if condition.Status != metav1.ConditionTrue || condition.Type == v1alpha1.ConditionReady {
			conditions = append(conditions, condition)
		}
	}
	card.Status.Conditions = conditions
}
