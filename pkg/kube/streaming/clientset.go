package streaming

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube/clientset/versioned"
	typed "github.com/berth-sh/berth/pkg/kube/clientset/versioned/typed/apis/v1alpha1"
)

// WrapClientset returns a clientset that uses List for GPUCards and WorkingSets, of which a large cluster has
// tens of thousands.
func WrapClientset(clientset *versioned.Clientset) versioned.Interface {
	return streamingClientset{clientset}
}

type streamingClientset struct {
	versioned.Interface
}

func (c streamingClientset) BerthV1alpha1() typed.BerthV1alpha1Interface {
	return streamingGroupClient{c.Interface.BerthV1alpha1()}
}

type streamingGroupClient struct {
	typed.BerthV1alpha1Interface
}

func (c streamingGroupClient) GPUCards() typed.GPUCardInterface {
	return streamingCardClient{GPUCardInterface: c.BerthV1alpha1Interface.GPUCards(), client: c.RESTClient()}
}

func (c streamingGroupClient) WorkingSets(namespace string) typed.WorkingSetInterface {
	generated := c.BerthV1alpha1Interface.WorkingSets(namespace)
	return streamingWorkingSetClient{WorkingSetInterface: generated, client: c.RESTClient(), namespace: namespace}
}

type streamingCardClient struct {
	typed.GPUCardInterface
	client rest.Interface
}

func (c streamingCardClient) List(ctx context.Context, options metav1.ListOptions) (*v1alpha1.GPUCardList, error) {
	return List[v1alpha1.GPUCardList](ctx, c.client.Get().Resource("gpucards"), options)
}

type streamingWorkingSetClient struct {
	typed.WorkingSetInterface
	client    rest.Interface
	namespace string
}

func (c streamingWorkingSetClient) List(ctx context.Context, options metav1.ListOptions) (*v1alpha1.WorkingSetList, error) {
	return List[v1alpha1.WorkingSetList](ctx, c.client.Get().Namespace(c.namespace).Resource("workingsets"), options)
}
