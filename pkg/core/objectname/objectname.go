// Package objectname derives the names and labels of Berth's objects from the names of other objects, which may
// already have the maximum length. The results identify stored objects, so their formats must not change.
package objectname

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// hashLength is the number of SHA-256 bytes in the suffix of a truncated name.
const hashLength = 6

// ForCard returns the name of the GPUCard at a PCI or platform address of a node.
func ForCard(nodeName, address string) string {
	suffix := "-" + strings.Map(replaceNonAlphanumeric, strings.ToLower(address))
	return truncateWithHash(nodeName, validation.DNS1123SubdomainMaxLength-len(suffix)) + suffix
}

// ForAgentLease returns the name of the Lease of a node's agent. The prefix prevents collisions with the leader
// election Leases in the same namespace.
func ForAgentLease(nodeName string) string {
	return truncateWithHash("agent-"+nodeName, validation.DNS1123SubdomainMaxLength)
}

// ForWorkerLease returns the name of the Lease of a GPUWorker.
func ForWorkerLease(workerName string) string {
	return "worker-" + workerName
}

// ForWorkerAccount returns the name of the ServiceAccount of a GPUWorker, and of the roles that are made for it. The
// admission policies derive the worker's name from it.
func ForWorkerAccount(workerName string) string {
	return "berth-worker-" + workerName
}

// ForAttemptJob returns the name of the Job that runs one attempt of a worker Job on the cluster's nodes. The name
// becomes a label value of the pods.
func ForAttemptJob(jobName string, attemptNumber int32) string {
	suffix := "-attempt-" + strconv.Itoa(int(attemptNumber))
	return truncateWithHash(jobName, validation.LabelValueMaxLength-len(suffix)) + suffix
}

// ForWorkingSet returns the name of the WorkingSet of a workload's container. The names are unambiguous, because
// neither a kind nor a container name can contain a dot.
func ForWorkingSet(kind, workloadName, containerName string) string {
	name := strings.ToLower(kind) + "." + workloadName + "." + containerName
	return truncateWithHash(name, validation.DNS1123SubdomainMaxLength)
}

// NodeLabelValue returns the name of a node as a valid label value.
func NodeLabelValue(nodeName string) string {
	return truncateWithHash(nodeName, validation.LabelValueMaxLength)
}

func replaceNonAlphanumeric(character rune) rune {
	isLetter := character >= 'a' && character <= 'z'
	isDigit := character >= '0' && character <= '9'
	if isLetter || isDigit {
		return character
	}
	return '-'
}

// truncateWithHash replaces the end of a name that is longer than maxLength with a hash of the whole name, which
// keeps distinct names distinct.
func truncateWithHash(name string, maxLength int) string {
	if len(name) <= maxLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "-" + hex.EncodeToString(sum[:hashLength])
	return strings.TrimRight(name[:maxLength-len(suffix)], ".-") + suffix
}
