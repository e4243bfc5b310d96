package metrics

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/utils/lru"
)

const (
	// authorizationTTL is how long a token that was authorized is accepted without another review.
	authorizationTTL = 2 * time.Minute
	// maxAuthorizedTokens limits the cache, which only authorized tokens can fill.
	maxAuthorizedTokens = 128
	// Anyone who can reach the port can send a token. The reviews of tokens that are not in the cache are therefore
	// limited to unknownTokenBurst at once, and then to one in every unknownTokenInterval.
	unknownTokenBurst    = 10
	unknownTokenInterval = 5 * time.Second
	reviewTimeout        = 10 * time.Second
)

// cacheKey identifies the permission of one token to get one path.
type cacheKey struct {
	tokenHash [sha256.Size]byte
	path      string
}

// authorizer asks the API server whether the bearer of a token may get a path. It is safe for concurrent use.
type authorizer struct {
	tokenReviews  authenticationclient.TokenReviewInterface
	accessReviews authorizationclient.SubjectAccessReviewInterface
	limiter       *rate.Limiter
	// reviewTimes maps a cacheKey to the time of its latest successful review. An expired entry is kept, because it
	// exempts the next review from limiter. A flood of invalid tokens thus cannot lock out a known client.
	reviewTimes *lru.Cache
}

func newAuthorizer(
	tokenReviews authenticationclient.TokenReviewInterface, accessReviews authorizationclient.SubjectAccessReviewInterface,
) *authorizer {
	return &authorizer{
		tokenReviews:  tokenReviews,
		accessReviews: accessReviews,
		limiter:       rate.NewLimiter(rate.Every(unknownTokenInterval), unknownTokenBurst),
		reviewTimes:   lru.New(maxAuthorizedTokens),
	}
}

// wrapHandler returns a handler that passes only authorized requests to next. It is a metricsserver.Filter.
func (a *authorizer) wrapHandler(logger logr.Logger, next http.Handler) (http.Handler, error) {
	return http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		statusCode, err := a.authorizeRequest(request)
		if err != nil {
			logger.Error(err, "Failed to authorize a request for metrics")
		}
		if statusCode != http.StatusOK {
			http.Error(writer, http.StatusText(statusCode), statusCode)
			return
		}
		next.ServeHTTP(writer, request)
	}), nil
}

// authorizeRequest returns http.StatusOK, or the status with which to reject request.
func (a *authorizer) authorizeRequest(request *http.Request) (statusCode int, err error) {
	fields := strings.Fields(request.Header.Get("Authorization"))
	if len(fields) != 2 || !strings.EqualFold(fields[0], "Bearer") {
		return http.StatusUnauthorized, nil
	}
	token := fields[1]
	key := cacheKey{tokenHash: sha256.Sum256([]byte(token)), path: request.URL.Path}
	cached, _ := a.reviewTimes.Get(key)
	reviewedAt, isKnown := cached.(time.Time)
	if isKnown && time.Since(reviewedAt) < authorizationTTL {
		return http.StatusOK, nil
	}
	isAllowedToReview := isKnown || a.limiter.Allow()
	if !isAllowedToReview {
		return http.StatusTooManyRequests, nil
	}

	// A client that disconnects does not cancel the review, or it could repeat the review of a revoked token indefinitely.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(request.Context()), reviewTimeout)
	defer cancel()
	statusCode, err = a.reviewToken(ctx, token, key.path)
	switch {
	case statusCode == http.StatusOK:
		a.reviewTimes.Add(key, time.Now())
	case err == nil:
		a.reviewTimes.Remove(key)
	}
	return statusCode, err
}

func (a *authorizer) reviewToken(ctx context.Context, token, path string) (statusCode int, err error) {
	tokenReview := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	tokenReview, err = a.tokenReviews.Create(ctx, tokenReview, metav1.CreateOptions{})
	if err != nil {
		return http.StatusInternalServerError, fmt.Errorf("creating a TokenReview: %w", err)
	}
	if !tokenReview.Status.Authenticated {
		return http.StatusUnauthorized, nil
	}

	user := tokenReview.Status.User
	extra := map[string]authorizationv1.ExtraValue{}
	for name, values := range user.Extra {
		extra[name] = authorizationv1.ExtraValue(values)
	}
	accessReview := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:                  user.Username,
		UID:                   user.UID,
		Groups:                user.Groups,
		Extra:                 extra,
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path},
	}}
	accessReview, err = a.accessReviews.Create(ctx, accessReview, metav1.CreateOptions{})
	if err != nil {
		return http.StatusInternalServerError, fmt.Errorf("creating a SubjectAccessReview for %q: %w", user.Username, err)
	}
	if !accessReview.Status.Allowed {
		return http.StatusForbidden, nil
	}
	return http.StatusOK, nil
}
