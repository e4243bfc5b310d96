package schedulertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"
)

// BindingRejectedMessage is part of the error of a Binding that RejectBindings has rejected.
const BindingRejectedMessage = "denied by the test"

// Client is a fake clientset that implements the pods/binding subresource, through both the typed and the REST client.
type Client struct {
	*fake.Clientset
	// rejectedPodName is the string that was last passed to RejectBindings.
	rejectedPodName atomic.Value
}

// RejectBindings makes the Bindings of one pod fail, as an admission webhook would. An empty podName rejects none.
func (c *Client) RejectBindings(podName string) {
	c.rejectedPodName.Store(podName)
}

func newClient(objects ...runtime.Object) *Client {
	client := &Client{Clientset: fake.NewSimpleClientset(objects...)}
	client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		binding, isBinding := action.(clienttesting.CreateAction).GetObject().(*corev1.Binding)
		if !isBinding {
			return false, nil, nil
		}
		return true, binding, client.applyBinding(binding)
	})
	return client
}

// CoreV1 implements kubernetes.Interface.
func (c *Client) CoreV1() corev1client.CoreV1Interface {
	return coreClient{CoreV1Interface: c.Clientset.CoreV1(), client: c}
}

// applyBinding sets the pod's node and merges the Binding's annotations, as the API server does.
func (c *Client) applyBinding(binding *corev1.Binding) error {
	pods := corev1.SchemeGroupVersion.WithResource("pods")
	if c.rejectedPodName.Load() == binding.Name {
		return apierrors.NewForbidden(pods.GroupResource(), binding.Name, errors.New(BindingRejectedMessage))
	}
	object, err := c.Tracker().Get(pods, binding.Namespace, binding.Name)
	if err != nil {
		return fmt.Errorf("getting pod %q: %w", binding.Name, err)
	}
	pod := object.(*corev1.Pod)
	pod.Spec.NodeName = binding.Target.Name
	pod.Status.NominatedNodeName = ""
	for key, value := range binding.Annotations {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
	return c.Tracker().Update(pods, pod, pod.Namespace)
}

// coreClient adds a REST client, which the fake clientset lacks. The REST client accepts only Bindings.
type coreClient struct {
	corev1client.CoreV1Interface
	client *Client
}

// RESTClient implements corev1client.CoreV1Interface.
func (c coreClient) RESTClient() rest.Interface {
	return &restfake.RESTClient{
		GroupVersion:         corev1.SchemeGroupVersion,
		NegotiatedSerializer: scheme.Codecs.WithoutConversion(),
		Client:               restfake.CreateHTTPClient(c.handleBinding),
	}
}

func (c coreClient) handleBinding(request *http.Request) (*http.Response, error) {
	binding := &corev1.Binding{}
	if err := json.NewDecoder(request.Body).Decode(binding); err != nil {
		return nil, fmt.Errorf("decoding the Binding: %w", err)
	}
	_, err := c.client.Invokes(clienttesting.NewCreateSubresourceAction(
		corev1.SchemeGroupVersion.WithResource("pods"), binding.Name, "binding", binding.Namespace, binding), binding)
	if statusErr, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
		body := runtime.EncodeOrDie(scheme.Codecs.LegacyCodec(corev1.SchemeGroupVersion), &statusErr.ErrStatus)
		return &http.Response{StatusCode: int(statusErr.ErrStatus.Code), Body: io.NopCloser(strings.NewReader(body))}, nil
	}
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusCreated, Body: http.NoBody}, nil
}
