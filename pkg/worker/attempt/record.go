package attempt

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// The labels of a container.
const (
	// LabelWorker is the name of the worker that created the container.
	LabelWorker = "sh.berth.worker"
	// labelRecord is the container's Record as JSON.
	labelRecord = "sh.berth.attempt"
)

// podUIDSeparator follows the Job's UID in the pod UID of an attempt.
const podUIDSeparator = "_"

// Record is what a restarted worker needs to adopt a container. Running containers carry it, so the JSON keys must not
// change.
type Record struct {
	Namespace string    `json:"namespace"`
	JobName   string    `json:"job"`
	JobUID    types.UID `json:"jobUID"`
	// Number is the attempt's number, which is 0 until the Job is claimed.
	Number int32 `json:"attempt"`
	// Grant has no grants if the attempt runs no container. Its PodUID is the result of NewPodUID.
	Grant              grant.Record `json:"grant"`
	MilliCPURequest    int64        `json:"milliCPU,omitempty"`
	MemoryRequest      size.Bytes   `json:"memory,omitempty"`
	Priority           int32        `json:"priority,omitempty"`
	GracePeriodSeconds int64        `json:"gracePeriodSeconds"`
	CreatedAt          time.Time    `json:"createdAt"`
	BootID             string       `json:"bootID"`
	DeviceChecksum     string       `json:"deviceChecksum,omitempty"`
}

// NewPodUID returns the unique ID under which the agent's code knows one attempt of a Job.
func NewPodUID(jobUID types.UID) types.UID {
	return jobUID + podUIDSeparator + types.UID(strings.ToLower(rand.Text()[:8]))
}

// GetJobUID reverses NewPodUID.
func GetJobUID(podUID types.UID) types.UID {
	jobUID, _, _ := strings.Cut(string(podUID), podUIDSeparator)
	return types.UID(jobUID)
}

// ParseRecord returns the Record in the labels of a container.
func ParseRecord(labels map[string]string) (Record, error) {
	var record Record
	if err := json.Unmarshal([]byte(labels[labelRecord]), &record); err != nil {
		return Record{}, fmt.Errorf("parsing the label %s: %w", labelRecord, err)
	}
	if len(record.Grant.Grants) == 0 || GetJobUID(record.Grant.PodUID) != record.JobUID || record.JobUID == "" {
		return Record{}, errors.New("the label " + labelRecord + " has no grant for its Job")
	}
	return record, nil
}

func (r *Record) buildLabels(workerName string) (map[string]string, error) {
	encoded, err := json.Marshal(r)
	return map[string]string{LabelWorker: workerName, labelRecord: string(encoded)}, err
}

// NamespacedName returns the name of the Job.
func (r *Record) NamespacedName() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.JobName}
}

// Pod returns the attempt as the agent's code sees it.
func (r *Record) Pod() model.Pod {
	return model.Pod{NamespacedName: r.NamespacedName(), SandboxID: string(r.Grant.PodUID), Record: r.Grant}
}

// getContainerName returns a name that is unique, and that the owner recognizes in the output of docker ps.
func (r *Record) getContainerName() string {
	_, suffix, _ := strings.Cut(string(r.Grant.PodUID), podUIDSeparator)
	return fmt.Sprintf("berth_%s_%s_%s", r.Namespace, r.JobName, suffix)
}

func (r *Record) getToken(workerName string) workerjob.Attempt {
	return workerjob.Attempt{JobUID: r.JobUID, Worker: workerName, Number: r.Number}
}
