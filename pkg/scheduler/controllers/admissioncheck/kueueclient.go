package admissioncheck

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads;admissionchecks;resourceflavors,verbs=get;list;watch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads/status,verbs=patch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=admissionchecks/status,verbs=update

const (
	workloadsResource = "workloads"
	checksResource    = "admissionchecks"
	flavorsResource   = "resourceflavors"
)

// kueueClient contains the requests that the reconcilers send to Kueue's API.
type kueueClient interface {
	// patchWorkloadStatus applies a JSON patch to the status subresource.
	patchWorkloadStatus(ctx context.Context, workload *kueue.Workload, patch []byte) error
	// watchWorkload watches one Workload, starting at its resourceVersion.
	watchWorkload(ctx context.Context, workload *kueue.Workload) (watch.Interface, error)
	updateCheckStatus(ctx context.Context, check *kueue.AdmissionCheck) error
}

// restKueueClient implements kueueClient for Kueue's v1beta2 API.
type restKueueClient struct {
	client *rest.RESTClient
}

func newRESTKueueClient(baseConfig *rest.Config) (*restKueueClient, error) {
	scheme := runtime.NewScheme()
	if err := kueue.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("registering Kueue's kinds: %w", err)
	}
	config := rest.CopyConfig(baseConfig)
	config.APIPath = "/apis"
	// The scheduler's configuration requests protobuf, which custom resources do not support.
	config.ContentConfig = rest.ContentConfig{
		ContentType:          runtime.ContentTypeJSON,
		GroupVersion:         new(kueue.SchemeGroupVersion),
		NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("creating the client for %s: %w", kueue.SchemeGroupVersion, err)
	}
	return &restKueueClient{client: client}, nil
}

// newInformer returns an informer for a resource in all namespaces.
func (c *restKueueClient) newInformer(resource string, exampleObject runtime.Object) cache.SharedIndexInformer {
	listWatch := cache.NewListWatchFromClient(c.client, resource, metav1.NamespaceAll, fields.Everything())
	return cache.NewSharedIndexInformer(listWatch, exampleObject, 0, nil)
}

// probeWorkloads returns an error unless Workloads can be listed.
func (c *restKueueClient) probeWorkloads(ctx context.Context) error {
	return c.client.Get().Resource(workloadsResource).Param("limit", "1").Do(ctx).Error()
}

func (c *restKueueClient) patchWorkloadStatus(ctx context.Context, workload *kueue.Workload, patch []byte) error {
	return c.client.Patch(types.JSONPatchType).
		Namespace(workload.Namespace).
		Resource(workloadsResource).
		Name(workload.Name).
		SubResource("status").
		Body(patch).
		Do(ctx).
		Error()
}

func (c *restKueueClient) watchWorkload(ctx context.Context, workload *kueue.Workload) (watch.Interface, error) {
	options := &metav1.ListOptions{
		Watch:           true,
		ResourceVersion: workload.ResourceVersion,
		FieldSelector:   fields.OneTermEqualSelector(metav1.ObjectNameField, workload.Name).String(),
	}
	return c.client.Get().
		Namespace(workload.Namespace).
		Resource(workloadsResource).
		VersionedParams(options, metav1.ParameterCodec).
		Watch(ctx)
}

func (c *restKueueClient) updateCheckStatus(ctx context.Context, check *kueue.AdmissionCheck) error {
	return c.client.Put().Resource(checksResource).Name(check.Name).SubResource("status").Body(check).Do(ctx).Error()
}
