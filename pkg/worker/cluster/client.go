// Package cluster is the worker's connection to the API server: its Lease, its watches and its writes.
//
// The package has its own scheme instead of a generated clientset, whose initialization of every API group would take a
// large part of an idle worker's memory.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/connrotation"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const (
	// requestTimeout limits every request other than a watch.
	requestTimeout = 10 * time.Second
	// The limits of each API group's client, which equal the kubelet's.
	requestsPerSecond = 50
	requestBurst      = 100
)

// Options configure a Client.
type Options struct {
	// Kubeconfig is a path. The name of its current context is the worker's, and the context's namespace has the Lease.
	Kubeconfig    string
	Namespaces    []string
	LeaseDuration time.Duration
	// OnChange is called when a watched object or the result of IsConnected may have changed. It must not block.
	OnChange func()
}

// Client is safe for concurrent use.
type Client struct {
	opts           Options
	workerName     string
	leaseNamespace string
	dialer         *connrotation.Dialer

	core         *rest.RESTClient
	batch        *rest.RESTClient
	coordination *rest.RESTClient
	scheduling   *rest.RESTClient
	berth        *rest.RESTClient

	// leaseExpiry is in Unix nanoseconds, because the monotonic clock stops while the machine sleeps.
	leaseExpiry atomic.Int64
	// watches is nil until the first renewal of the Lease.
	watches atomic.Pointer[watchSet]
	events  chan *corev1.Event
	denials denialTracker
}

// NewClient reads the kubeconfig. It does not connect.
func NewClient(opts Options) (*Client, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: opts.Kubeconfig}, nil)
	restConfig, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("the kubeconfig %s is empty; replace it with the output of kubectl berth create-worker", opts.Kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig %s: %w", opts.Kubeconfig, err)
	}
	kubeconfig, configErr := loader.RawConfig()
	leaseNamespace, _, namespaceErr := loader.Namespace()
	if err := errors.Join(configErr, namespaceErr); err != nil {
		return nil, fmt.Errorf("reading the kubeconfig %s: %w", opts.Kubeconfig, err)
	}
	c := &Client{
		opts:           opts,
		workerName:     kubeconfig.CurrentContext,
		leaseNamespace: leaseNamespace,
		dialer:         connrotation.NewDialer((&net.Dialer{Timeout: requestTimeout}).DialContext),
		events:         make(chan *corev1.Event, maxQueuedEvents),
	}
	if err := c.createRESTClients(restConfig); err != nil {
		return nil, fmt.Errorf("creating the API clients: %w", err)
	}
	return c, nil
}

func (c *Client) createRESTClients(restConfig *rest.Config) error {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		corev1.AddToScheme, batchv1.AddToScheme, coordinationv1.AddToScheme, schedulingv1.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	restConfig.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	restConfig.UserAgent = rest.DefaultKubernetesUserAgent()
	restConfig.Dial = c.dialer.DialContext
	restConfig.QPS = requestsPerSecond
	restConfig.Burst = requestBurst
	httpClient, err := rest.HTTPClientFor(restConfig)
	if err != nil {
		return err
	}
	var errs []error
	newRESTClient := func(apiPath string, groupVersion schema.GroupVersion) *rest.RESTClient {
		groupConfig := *restConfig
		groupConfig.APIPath = apiPath
		groupConfig.GroupVersion = &groupVersion
		restClient, err := rest.RESTClientForConfigAndClient(&groupConfig, httpClient)
		errs = append(errs, err)
		return restClient
	}
	c.core = newRESTClient("/api", corev1.SchemeGroupVersion)
	c.batch = newRESTClient("/apis", batchv1.SchemeGroupVersion)
	c.coordination = newRESTClient("/apis", coordinationv1.SchemeGroupVersion)
	c.scheduling = newRESTClient("/apis", schedulingv1.SchemeGroupVersion)
	c.berth = newRESTClient("/apis", v1alpha1.SchemeGroupVersion)
	return errors.Join(errs...)
}

// WorkerName returns the name of the worker's GPUWorker.
func (c *Client) WorkerName() string {
	return c.workerName
}

// GetJob reads a Job from the API server, and also returns the server's JSON. The Job is nil if it does not exist.
func (c *Client) GetJob(ctx context.Context, name types.NamespacedName) (job *batchv1.Job, encodedJob []byte, err error) {
	result := c.batch.Get().Timeout(requestTimeout).Namespace(name.Namespace).Resource("jobs").Name(name.Name).Do(ctx)
	c.denials.recordResponse(name.Namespace, result.Error(), time.Now())
	if err := result.Error(); apierrors.IsNotFound(err) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	encodedJob, _ = result.Raw()
	job = &batchv1.Job{}
	if err := json.Unmarshal(encodedJob, job); err != nil {
		return nil, nil, fmt.Errorf("decoding Job %s: %w", name, err)
	}
	return job, encodedJob, nil
}

// UpdateJobStatus writes the status of job, unless the Job has changed since it was read.
func (c *Client) UpdateJobStatus(ctx context.Context, job *batchv1.Job) error {
	return c.batch.Put().Timeout(requestTimeout).Namespace(job.Namespace).Resource("jobs").Name(job.Name).
		SubResource("status").Body(job).Do(ctx).Error()
}

// UpdateWorkerStatus writes the status of worker, unless the GPUWorker has changed since it was read.
func (c *Client) UpdateWorkerStatus(ctx context.Context, worker *v1alpha1.GPUWorker) error {
	return c.berth.Put().Timeout(requestTimeout).Resource("gpuworkers").Name(worker.Name).SubResource("status").Body(worker).Do(ctx).Error()
}

// ReadConfigMap returns the data of a ConfigMap.
func (c *Client) ReadConfigMap(ctx context.Context, namespace, name string) (map[string]string, error) {
	configMap := &corev1.ConfigMap{}
	err := c.core.Get().Timeout(requestTimeout).Namespace(namespace).Resource("configmaps").Name(name).Do(ctx).Into(configMap)
	return configMap.Data, err
}

// ReadSecret returns the data of a Secret.
func (c *Client) ReadSecret(ctx context.Context, namespace, name string) (map[string]string, error) {
	secret := &corev1.Secret{}
	err := c.core.Get().Timeout(requestTimeout).Namespace(namespace).Resource("secrets").Name(name).Do(ctx).Into(secret)
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, err
}
