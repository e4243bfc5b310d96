package metrics

import (
	"fmt"
	"net/http"

	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// NewServerOptions returns the options of a server that serves metrics over TLS at address, to the clients that the
// cluster authorizes to get /metrics. The address "0" disables the server.
func NewServerOptions(address string) metricsserver.Options {
	return metricsserver.Options{
		BindAddress:    address,
		SecureServing:  true,
		FilterProvider: newAuthorizationFilter,
	}
}

// newAuthorizationFilter replaces the filter of controller-runtime, which caches only valid tokens. That filter sends a
// TokenReview for each request with an invalid token, and answers it with status 500.
func newAuthorizationFilter(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	authentication, err := authenticationclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating the authentication client: %w", err)
	}
	authorization, err := authorizationclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating the authorization client: %w", err)
	}
	return newAuthorizer(authentication.TokenReviews(), authorization.SubjectAccessReviews()).wrapHandler, nil
}
