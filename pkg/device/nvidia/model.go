package nvidia

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	wordSeparatorPattern = regexp.MustCompile(`[^a-z0-9]+`)
	// ignoredWordPattern matches the words of a product name that make no difference to scheduling.
	ignoredWordPattern = regexp.MustCompile(`^(nvidia|geforce|tesla|jetson|hbm\d.*|sxm\d*|pcie|blackwell|` +
		`server|workstation|edition|generation|engineering|reference|developer|kit)$`)
)

// toModelName converts a product name to a label value, for example "NVIDIA A100-SXM4-40GB" to "a100-40gb".
func toModelName(productName string) string {
	allWords := wordSeparatorPattern.Split(strings.ToLower(productName), -1)
	isGeForce := slices.Contains(allWords, "geforce")
	var words []string
	for _, word := range allWords {
		// A GeForce Super is a different card, but a Jetson Super is the same board in another power mode.
		isPowerMode := word == "super" && !isGeForce
		if word != "" && !isPowerMode && !ignoredWordPattern.MatchString(word) {
			words = append(words, word)
		}
	}
	if len(words) == 0 {
		return "unknown"
	}
	model := strings.Join(words, "-")
	model = model[:min(len(model), validation.LabelValueMaxLength)]
	return strings.TrimRight(model, "-")
}
