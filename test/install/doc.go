// Package install tests each way to install Berth: the Helm chart, install.yaml, the kustomize bases, `go install` and
// the release archives. With the build tag upgrade, it also upgrades the last release. It does not run the container
// image, which test/node does.
package install
