package convert

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// splitPointer returns the unescaped tokens of a JSON pointer, of which there is at least one.
func splitPointer(pointer string) []string {
	tokens := strings.Split(strings.TrimPrefix(pointer, "/"), "/")
	for index, token := range tokens {
		tokens[index] = strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")
	}
	return tokens
}

func appendToPointer(pointer, token string) string {
	return pointer + "/" + strings.ReplaceAll(strings.ReplaceAll(token, "~", "~0"), "/", "~1")
}

// resolvePointer returns the node that a JSON pointer refers to, or nil.
func resolvePointer(root *yaml.Node, pointer string) *yaml.Node {
	return resolveTokens(root, splitPointer(pointer))
}

func resolveTokens(node *yaml.Node, tokens []string) *yaml.Node {
	for _, token := range tokens {
		items := yamledit.Items(node)
		if index, err := strconv.Atoi(token); err == nil && index >= 0 && index < len(items) {
			node = items[index]
		} else {
			node = yamledit.Find(node, token)
		}
	}
	return node
}
