package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fakeTokenReviews answers as the API server does: an invalid token is a successful request with an error in its status.
type fakeTokenReviews struct {
	usersByToken map[string]string
	reviewCount  int
}

func (f *fakeTokenReviews) Create(
	_ context.Context, review *authenticationv1.TokenReview, _ metav1.CreateOptions,
) (*authenticationv1.TokenReview, error) {
	f.reviewCount++
	if review.Spec.Token == "during-outage" {
		return nil, errors.New("connection refused")
	}
	review.Status.User.Username = f.usersByToken[review.Spec.Token]
	review.Status.Authenticated = review.Status.User.Username != ""
	if !review.Status.Authenticated {
		review.Status.Error = "invalid bearer token"
	}
	return review, nil
}

// fakeAccessReviews allows only the user prometheus to get /metrics.
type fakeAccessReviews struct{}

func (fakeAccessReviews) Create(
	_ context.Context, review *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions,
) (*authorizationv1.SubjectAccessReview, error) {
	getMetrics := authorizationv1.NonResourceAttributes{Verb: "get", Path: "/metrics"}
	review.Status.Allowed = review.Spec.User == "prometheus" && *review.Spec.NonResourceAttributes == getMetrics
	return review, nil
}

type testServer struct {
	t       *testing.T
	tokens  *fakeTokenReviews
	handler http.Handler
}

func newTestServer(t *testing.T) *testServer {
	tokens := &fakeTokenReviews{usersByToken: map[string]string{"reader": "prometheus", "other": "default"}}
	handler, err := newAuthorizer(tokens, fakeAccessReviews{}).wrapHandler(logr.Discard(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	if err != nil {
		t.Fatal(err)
	}
	return &testServer{t: t, tokens: tokens, handler: handler}
}

func (s *testServer) scrape(authorization string) (statusCode int) {
	request := httptest.NewRequestWithContext(s.t.Context(), http.MethodGet, "/metrics", http.NoBody)
	request.Header.Set("Authorization", authorization)
	response := httptest.NewRecorder()
	s.handler.ServeHTTP(response, request)
	return response.Code
}

func (s *testServer) requireStatus(authorization string, expected int) {
	s.t.Helper()
	if actual := s.scrape(authorization); actual != expected {
		s.t.Fatalf("The status for %q is %d, expected %d", authorization, actual, expected)
	}
}

func TestAuthorizerStatus(t *testing.T) {
	testCases := map[string]struct {
		authorization  string
		expectedStatus int
	}{
		"authorized token":       {authorization: "Bearer reader", expectedStatus: http.StatusOK},
		"no header":              {expectedStatus: http.StatusUnauthorized},
		"other scheme":           {authorization: "Basic reader", expectedStatus: http.StatusUnauthorized},
		"invalid token":          {authorization: "Bearer invalid", expectedStatus: http.StatusUnauthorized},
		"token without the role": {authorization: "Bearer other", expectedStatus: http.StatusForbidden},
		"API server is down":     {authorization: "Bearer during-outage", expectedStatus: http.StatusInternalServerError},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			newTestServer(t).requireStatus(testCase.authorization, testCase.expectedStatus)
		})
	}
}

func TestInvalidTokensAreRateLimitedWithoutAffectingKnownClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newTestServer(t)
		server.requireStatus("Bearer reader", http.StatusOK)
		time.Sleep(authorizationTTL)

		for index := range 1000 {
			server.scrape(fmt.Sprintf("Bearer invalid-%d", index))
		}
		server.requireStatus("Bearer invalid", http.StatusTooManyRequests)
		server.requireStatus("Bearer reader", http.StatusOK)
		server.requireStatus("Bearer reader", http.StatusOK)

		// The known token is reviewed once at the start, and once after its entry has expired.
		if actual, expected := server.tokens.reviewCount, unknownTokenBurst+2; actual != expected {
			t.Errorf("The number of TokenReviews is %d, expected %d", actual, expected)
		}
	})
}

func TestRevokedTokenIsRejectedAfterTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newTestServer(t)
		server.requireStatus("Bearer reader", http.StatusOK)

		delete(server.tokens.usersByToken, "reader")
		time.Sleep(authorizationTTL)

		server.requireStatus("Bearer reader", http.StatusUnauthorized)
	})
}
