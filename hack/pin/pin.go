//go:build pin

// Package pin keeps staging modules in go.mod that nothing else imports.
// k8s.io/kubernetes requires them at v0.0.0, which does not exist, so without
// these imports `go mod tidy` drops our requirement and `go list -m all` fails.
package pin

import (
	_ "k8s.io/code-generator/pkg/util"
	_ "k8s.io/cri-api/pkg/errors"
	_ "k8s.io/cri-streaming/pkg/streaming"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
)
