// Package node tests the agent under a real kubelet, containerd and runc, with a fake sysfs. The tests have the build
// tag "node", and need root and namespaces of their own: run them with `make test-node` or `make test-gpu`.
package node
