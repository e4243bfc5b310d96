package request

import (
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// maxSuggestionDistance is the maximum edit distance between an unknown key and the key that is suggested for it.
const maxSuggestionDistance = 2

// maxDomainDistance is the maximum edit distance between berth.sh and a domain that counts as a misspelling of it.
const maxDomainDistance = 1

// hasBerthLikeDomain reports whether the domain of key is berth.sh or a misspelling of it, such as berth.io or
// breth.sh. Subdomains, such as sandbox.berth.sh, belong to other components and do not match.
func hasBerthLikeDomain(key string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	if !hasDomain || len(domain) > len(v1alpha1.Group)+maxDomainDistance {
		return false
	}
	if strings.HasPrefix(domain, "berth.") {
		return true
	}
	// Two transposed letters have an edit distance of 2, so anagrams are matched separately.
	return levenshtein.ComputeDistance(domain, v1alpha1.Group) <= maxDomainDistance ||
		sortBytes(domain) == sortBytes(v1alpha1.Group)
}

// sortBytes returns the same string for all anagrams.
func sortBytes(text string) string {
	sorted := []byte(text)
	slices.Sort(sorted)
	return string(sorted)
}

// findSimilarKey returns the first of knownKeys with the lowest edit distance from key, ignoring case and the domain.
func findSimilarKey(key string, knownKeys []string) (similarKey string, found bool) {
	_, name, _ := strings.Cut(strings.ToLower(key), "/")
	minDistance := math.MaxInt
	for _, knownKey := range knownKeys {
		distance := levenshtein.ComputeDistance(name, strings.TrimPrefix(knownKey, v1alpha1.Prefix))
		if distance < minDistance {
			similarKey = knownKey
			minDistance = distance
		}
	}
	if minDistance > maxSuggestionDistance {
		return "", false
	}
	return similarKey, true
}

// suggestKey returns the fix for an unknown key: the most similar known key, or else the list of all of them.
func suggestKey(key string, knownKeys []string) string {
	if similarKey, found := findSimilarKey(key, knownKeys); found {
		return "did you mean " + similarKey + "?"
	}
	return "use one of " + strings.Join(knownKeys, ", ")
}
