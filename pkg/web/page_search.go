package web

import (
	"context"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/view"
)

// maxSearchResults is the number of results that are shown of each kind.
const maxSearchResults = 10

// searchTerms are lowercase words. Without any, everything matches.
type searchTerms []string

func parseSearchTerms(text string) searchTerms {
	return strings.Fields(strings.ToLower(text))
}

// matches reports whether each term is contained in one of texts, regardless of case.
func (terms searchTerms) matches(texts ...string) bool {
	for _, term := range terms {
		if !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), term) }) {
			return false
		}
	}
	return true
}

// searchResults are the first matches of one kind.
type searchResults struct {
	Kind       string
	Items      []searchResult
	TotalCount int
}

type searchResult struct {
	Name   string
	Detail string
	URL    string
}

// add counts a match, and calls newResult if it is one of the first.
func (r *searchResults) add(newResult func() searchResult) {
	r.TotalCount++
	if len(r.Items) < maxSearchResults {
		r.Items = append(r.Items, newResult())
	}
}

func (s *Server) buildSearchPage(ctx context.Context, request *http.Request) (page, error) {
	text := request.URL.Query().Get(searchParameter)
	result := page{Template: "search", Title: "Search", SearchText: text}
	terms := parseSearchTerms(text)
	if len(terms) == 0 {
		return result, nil
	}
	usage, err := s.reports.getUsage(ctx)
	if err != nil {
		return page{}, err
	}
	pending, err := s.reports.getPendingPods(ctx)
	if err != nil {
		return page{}, err
	}
	fleet, err := s.reports.getFleet(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return page{}, err
	}
	allResults := slices.Concat(searchUsage(usage.report, terms), searchPendingPods(pending.report, terms), searchFleet(fleet.nodes, terms))
	result.Content = slices.DeleteFunc(allResults, func(results searchResults) bool { return results.TotalCount == 0 })
	return result, nil
}

func searchUsage(usage usageReports, terms searchTerms) []searchResults {
	namespaces := searchResults{Kind: "Namespaces"}
	for _, row := range usage.byNamespace.Items {
		if terms.matches(row.Namespace) {
			namespaces.add(func() searchResult {
				return searchResult{Name: row.Namespace, Detail: row.GrantedVRAM.String() + " granted", URL: formatNamespaceURL(row.Namespace)}
			})
		}
	}
	workloads := searchResults{Kind: "Workloads"}
	for _, row := range usage.byWorkload.Items {
		if terms.matches(row.Namespace, row.Workload) {
			workloads.add(func() searchResult {
				return searchResult{Name: row.Workload, Detail: row.Namespace, URL: formatWorkloadURL(row.Namespace, row.Workload)}
			})
		}
	}
	return []searchResults{namespaces, workloads}
}

func searchPendingPods(pods []view.PendingPod, terms searchTerms) []searchResults {
	results := searchResults{Kind: "Waiting pods"}
	for _, pod := range filterPendingPods(pods, "", terms) {
		results.add(func() searchResult {
			return searchResult{Name: pod.Name, Detail: pod.Namespace, URL: formatPodURL(pod.Namespace, pod.Name)}
		})
	}
	return []searchResults{results}
}

func searchFleet(nodes []view.Node, terms searchTerms) []searchResults {
	nodeResults := searchResults{Kind: "Nodes"}
	cardResults := searchResults{Kind: "Cards"}
	podResults := searchResults{Kind: "Pods on cards"}
	for _, node := range nodes {
		if terms.matches(node.Name) {
			nodeResults.add(func() searchResult {
				return searchResult{Name: node.Name, Detail: display.FormatCount(len(node.Cards), "card"), URL: formatNodeURL(node.Name)}
			})
		}
		for index := range node.Cards {
			card := &node.Cards[index]
			if terms.matches(card.Name, card.Model, card.HardwareID) {
				cardResults.add(func() searchResult {
					return searchResult{Name: card.Name, Detail: card.Model, URL: formatCardURL(card.Name)}
				})
			}
			for _, allocation := range card.Allocations {
				if allocation.IsBound && terms.matches(allocation.Namespace, allocation.PodName) {
					podResults.add(func() searchResult {
						detail := allocation.Namespace + ", on " + card.Name
						return searchResult{Name: allocation.PodName, Detail: detail, URL: formatPodURL(allocation.Namespace, allocation.PodName)}
					})
				}
			}
		}
	}
	return []searchResults{nodeResults, cardResults, podResults}
}
