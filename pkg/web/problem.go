package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// problem is the content of a page that has no report to show.
type problem struct {
	// Icon is the ID of a symbol in icons.html.
	Icon    string
	Message string
	// Detail is the text of the error, if there is one.
	Detail string
}

// notFoundError is the error of a page whose subject does not exist.
type notFoundError struct {
	subject string
}

func newNotFoundError(format string, args ...any) error {
	return notFoundError{subject: fmt.Sprintf(format, args...)}
}

func (e notFoundError) Error() string {
	return e.subject + " does not exist."
}

// isFinalError reports whether err is an answer about the cluster, as opposed to a failure to get one.
func isFinalError(err error) bool {
	_, isNotFound := errors.AsType[notFoundError](err)
	return isNotFound || apierrors.IsForbidden(err)
}

func newProblemPage(statusCode int, title string, content problem) page {
	return page{Template: "problem", Title: title, StatusCode: statusCode, Content: content}
}

func newErrorPage(err error) page {
	if notFound, isNotFound := errors.AsType[notFoundError](err); isNotFound {
		return newProblemPage(http.StatusNotFound, "Not found", problem{Icon: "search", Message: notFound.Error()})
	}
	switch {
	case apierrors.IsForbidden(err):
		return newProblemPage(http.StatusForbidden, "You do not have access to this view", problem{
			Icon: "lock",
			Message: "Ask an administrator for the ClusterRole berth-viewer. If you have rights in only one namespace, " +
				"name it with kubectl berth ui --namespace.",
			Detail: err.Error(),
		})
	case apierrors.IsNotFound(err):
		return newProblemPage(http.StatusBadGateway, "Berth is not installed in this cluster", problem{
			Icon:    "warning",
			Message: "Check the kubeconfig context, or install the version of Berth that matches this plugin.",
			Detail:  err.Error(),
		})
	default:
		return newProblemPage(http.StatusBadGateway, "The cluster could not be read", problem{
			Icon:    "warning",
			Message: "The page tries again by itself.",
			Detail:  err.Error(),
		})
	}
}

func newLoadingPage() page {
	return newProblemPage(http.StatusOK, "Reading the cluster", problem{
		Icon:    "clock",
		Message: "The first read of a large cluster takes a while. The page appears when it has finished.",
	})
}

func newDisconnectedPage() page {
	return newProblemPage(http.StatusBadGateway, "No connection to the cluster", problem{
		Icon:    "warning",
		Message: "Check your network and your credentials. The page appears when the API server answers.",
	})
}

func newTokenRequiredPage() page {
	return newProblemPage(http.StatusUnauthorized, "This page needs its token", problem{
		Icon: "lock",
		Message: "Run kubectl berth ui, and open the address that it prints in another tab of this browser. " +
			"This tab then continues by itself. The token changes each time that the command starts.",
	})
}

func buildUnknownPathPage(_ context.Context, request *http.Request) (page, error) {
	return page{}, newNotFoundError("The page %s", request.URL.Path)
}

// newNamespaceForbiddenError returns the error for a link to another namespace than the only one that the page shows.
func newNamespaceForbiddenError(requested, shown string) error {
	cause := fmt.Errorf("you may not read all namespaces, so this page shows only namespace %s", shown)
	return apierrors.NewForbidden(corev1.Resource("namespaces"), requested, cause)
}
