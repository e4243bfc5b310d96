package plugin

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube/clientset/versioned"
	"github.com/berth-sh/berth/pkg/kube/informers/externalversions"
	informersv1alpha1 "github.com/berth-sh/berth/pkg/kube/informers/externalversions/apis/v1alpha1"
)

// berthInformers contains the client and the informers for Berth's own kinds.
type berthInformers struct {
	client      versioned.Interface
	cards       toolscache.SharedIndexInformer
	policies    informersv1alpha1.GPUPolicyInformer
	workingSets informersv1alpha1.WorkingSetInformer
	repacks     informersv1alpha1.GPURepackInformer
}

// newBerthInformers returns informers that the scheduler's informer factory starts together with its own.
func newBerthInformers(handle fwk.Handle) (*berthInformers, error) {
	// The scheduler's configuration selects protobuf, which custom resources do not support.
	config := rest.CopyConfig(handle.KubeConfig())
	config.ContentConfig = rest.ContentConfig{ContentType: runtime.ContentTypeJSON}
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating the client for %s: %w", v1alpha1.Group, err)
	}

	generated := externalversions.NewSharedInformerFactory(client, 0).Berth().V1alpha1()
	result := &berthInformers{
		client:      client,
		cards:       newCardInformer(client.BerthV1alpha1().RESTClient()),
		policies:    generated.GPUPolicies(),
		workingSets: generated.WorkingSets(),
		repacks:     generated.GPURepacks(),
	}
	factory := handle.SharedInformerFactory()
	addToFactory(factory, &v1alpha1.GPUCard{}, result.cards)
	addToFactory(factory, &v1alpha1.GPUPolicy{}, result.policies.Informer())
	addToFactory(factory, &v1alpha1.WorkingSet{}, result.workingSets.Informer())
	addToFactory(factory, &v1alpha1.GPURepack{}, result.repacks.Informer())
	if err := result.cards.SetTransform(transformCard); err != nil {
		return nil, fmt.Errorf("setting the transform of the GPUCard informer: %w", err)
	}
	return result, nil
}

// addToFactory makes factory start informer, and wait for it to sync.
func addToFactory(
	factory informers.SharedInformerFactory, objectType runtime.Object, informer toolscache.SharedIndexInformer,
) {
	factory.InformerFor(objectType, func(kubernetes.Interface, time.Duration) toolscache.SharedIndexInformer {
		return informer
	})
}
