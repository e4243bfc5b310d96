package streaming_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/kube/clientset/versioned"
	"github.com/berth-sh/berth/pkg/kube/streaming"
	"github.com/berth-sh/berth/test/fixture"
)

const cardListJSON = `{"apiVersion":"berth.sh/v1alpha1","items":[{"apiVersion":"berth.sh/v1alpha1","kind":"GPUCard",
"metadata":{"name":"card","creationTimestamp":"2027-01-01T12:00:00Z","deletionTimestamp":null,"labels":{"a":"\u003cb\u003e"},
"managedFields":[{"manager":"berth-agent","fieldsV1":{"f:spec":{}}}]},
"spec":{"nodeName":"node","vram":1024,"releasedAt":"2027-01-02T12:00:00+02:00","futureField":[1]},
"status":{"foreignInstances":[{"profile":"1g.10gb","start":1,"size":1}],"hardware":{"vram":"80Gi"},
"conditions":[{"type":"Ready","status":"True","lastTransitionTime":null}]}}],
"kind":"GPUCardList","metadata":{"continue":"next","resourceVersion":"7"}}`

// startServer returns the generated client of a server that answers every request with statusCode and body.
func startServer(t *testing.T, statusCode int, body string) (clientset *versioned.Clientset, requestURIs <-chan string) {
	uris := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		uris <- request.RequestURI
		writer.Header().Set("Content-Type", "application/json")
		writer.WriteHeader(statusCode)
		_, _ = io.WriteString(writer, body)
	}))
	t.Cleanup(server.Close)
	clientset, err := versioned.NewForConfig(&rest.Config{Host: server.URL})
	fixture.RequireNoError(t, err)
	return clientset, uris
}

func TestCardListEqualsThatOfGeneratedClient(t *testing.T) {
	generated, requestURIs := startServer(t, http.StatusOK, cardListJSON)
	options := metav1.ListOptions{FieldSelector: "spec.nodeName=node", Limit: 5, Continue: "first"}
	expected, err := generated.BerthV1alpha1().GPUCards().List(t.Context(), options)
	fixture.RequireNoError(t, err)

	actual, err := streaming.WrapClientset(generated).BerthV1alpha1().GPUCards().List(t.Context(), options)

	fixture.RequireNoError(t, err, fixture.CheckValue("the request's URI", <-requestURIs, <-requestURIs))
	expected.Items[0].ManagedFields = nil
	// The generated client clears the kind of a list.
	expected.TypeMeta = actual.TypeMeta
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected list (-expected +actual):\n%s", diff)
	}
}

func TestWorkingSetRequestEqualsThatOfGeneratedClient(t *testing.T) {
	for _, namespace := range []string{metav1.NamespaceAll, "team"} {
		t.Run(fmt.Sprintf("namespace=%q", namespace), func(t *testing.T) {
			generated, requestURIs := startServer(t, http.StatusOK, `{"items":[]}`)
			for _, clientset := range []versioned.Interface{generated, streaming.WrapClientset(generated)} {
				_, err := clientset.BerthV1alpha1().WorkingSets(namespace).List(t.Context(), metav1.ListOptions{})
				fixture.RequireNoError(t, err)
			}
			fixture.RequireNoError(t, fixture.CheckValue("the request's URI", <-requestURIs, <-requestURIs))
		})
	}
}

func TestListReturnsStatusError(t *testing.T) {
	generated, _ := startServer(t, http.StatusForbidden,
		`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Forbidden","message":"not for this user","code":403}`)

	_, err := streaming.WrapClientset(generated).BerthV1alpha1().GPUCards().List(t.Context(), metav1.ListOptions{})

	fixture.RequireNoError(t, fixture.CheckValue("IsForbidden", apierrors.IsForbidden(err), true), fixture.CheckErrorContains(err, "not for this user"))
}

func TestListRejectsMalformedResponse(t *testing.T) {
	for name, body := range map[string]string{
		"truncated":    cardListJSON[:len(cardListJSON)/2],
		"invalid time": `{"items":[{"metadata":{"creationTimestamp":"yesterday"}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			generated, _ := startServer(t, http.StatusOK, body)

			_, err := streaming.WrapClientset(generated).BerthV1alpha1().GPUCards().List(t.Context(), metav1.ListOptions{})

			fixture.RequireNoError(t, fixture.CheckErrorContains(err, "decoding the response"))
		})
	}
}
