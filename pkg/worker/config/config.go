// Package config reads the file in which a workstation's owner states what berth-worker may run, and when.
package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/worker/engine"
)

// DefaultPath is the default of the --config flag.
const DefaultPath = "/etc/berth/worker.yaml"

const (
	minLeaseDuration = 4 * time.Second
	maxLeaseDuration = time.Hour
	// minDesktopHeadroom is above the step to which the desktop's usage is rounded, so that rounding stops no Job.
	minDesktopHeadroom = 256 * size.Mi
)

// Config is the content of the configuration file. docs/reference/worker.md describes each key.
type Config struct {
	// Kubeconfig is the path of the worker's credential. Its current context names the GPUWorker.
	Kubeconfig string `json:"kubeconfig"`
	// Engine is the address of the Docker Engine API.
	Engine         string   `json:"engine"`
	StateDirectory string   `json:"stateDirectory"`
	Namespaces     []string `json:"namespaces"`
	Volumes        []Volume `json:"volumes"`
	Hours          Schedule `json:"hours"`
	// Labels are matched against a Job's nodeSelector.
	Labels map[string]string `json:"labels"`
	// DesktopHeadroom is the VRAM of each card that no Job is granted, in addition to what the desktop uses.
	DesktopHeadroom Quantity `json:"desktopHeadroom"`
	// ResumeDelay is how long no Job starts after the desktop last needed VRAM that was granted to a Job.
	ResumeDelay   metav1.Duration `json:"resumeDelay"`
	LeaseDuration metav1.Duration `json:"leaseDuration"`
}

// Volume maps the name of a pod's volume to a directory of the workstation.
type Volume struct {
	Name     string `json:"name"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"readOnly"`
}

// Quantity is a resource.Quantity that is decoded by size.ParseQuantity.
type Quantity struct {
	resource.Quantity
}

// UnmarshalJSON implements json.Unmarshaler for a string or a number.
func (q *Quantity) UnmarshalJSON(value []byte) (err error) {
	q.Quantity, err = size.ParseQuantity(strings.Trim(string(value), `" `))
	return err
}

// Load reads and validates the file at path.
func Load(path string) (*Config, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	config, err := Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// Parse validates the content of a configuration file, and returns it with the defaults of the keys that it omits.
func Parse(content []byte) (*Config, error) {
	config := &Config{
		Kubeconfig:      "/etc/berth/worker.kubeconfig",
		Engine:          "unix:///var/run/docker.sock",
		StateDirectory:  "/var/lib/berth-worker",
		DesktopHeadroom: Quantity{size.Gi.Quantity()},
		ResumeDelay:     metav1.Duration{Duration: time.Minute},
		LeaseDuration:   metav1.Duration{Duration: 40 * time.Second},
	}
	if err := yaml.UnmarshalStrict(content, config); err != nil {
		return nil, describeDecodeError(content, err)
	}
	if hasFurtherDocument(content) {
		return nil, errors.New("the file has more than one YAML document; remove the --- between its keys")
	}
	if err := config.validate().ToAggregate(); err != nil {
		return nil, err
	}
	return config, nil
}

// FindVolume returns the mapping of the pod volume named name, and whether there is one.
func (c *Config) FindVolume(name string) (Volume, bool) {
	index := slices.IndexFunc(c.Volumes, func(volume Volume) bool { return volume.Name == name })
	if index < 0 {
		return Volume{}, false
	}
	return c.Volumes[index], true
}

func (c *Config) validate() field.ErrorList {
	errs := slices.Concat(
		c.validateNamespaces(),
		c.validateVolumes(),
		c.validateNesting(),
		c.Hours.validate(field.NewPath("hours")),
		metavalidation.ValidateLabels(c.Labels, field.NewPath("labels")),
		validateMountSource(field.NewPath("stateDirectory"), c.StateDirectory),
	)
	if !filepath.IsAbs(c.Kubeconfig) {
		errs = append(errs, field.Invalid(field.NewPath("kubeconfig"), c.Kubeconfig, "must be an absolute path"))
	}
	if !strings.HasPrefix(c.Engine, "unix:///") {
		errs = append(errs, field.Invalid(field.NewPath("engine"), c.Engine, "must be a local socket, such as unix:///run/podman/podman.sock"))
	}
	if size.FromQuantity(&c.DesktopHeadroom.Quantity) < minDesktopHeadroom {
		errs = append(errs, field.Invalid(field.NewPath("desktopHeadroom"), c.DesktopHeadroom.String(),
			"must be at least "+minDesktopHeadroom.ExactString()))
	}
	if c.ResumeDelay.Duration < 0 {
		errs = append(errs, field.Invalid(field.NewPath("resumeDelay"), c.ResumeDelay.Duration.String(), "must not be negative"))
	}
	if duration := c.LeaseDuration.Duration; duration < minLeaseDuration || duration > maxLeaseDuration {
		errs = append(errs, field.Invalid(field.NewPath("leaseDuration"), duration.String(),
			fmt.Sprintf("must be from %s to %s", minLeaseDuration, maxLeaseDuration)))
	}
	return errs
}

func (c *Config) validateNamespaces() field.ErrorList {
	path := field.NewPath("namespaces")
	if len(c.Namespaces) == 0 {
		return field.ErrorList{field.Required(path, "list the namespaces whose Jobs may run on this machine")}
	}
	return validateNames(c.Namespaces, path.Index)
}

func (c *Config) validateVolumes() field.ErrorList {
	path := field.NewPath("volumes")
	var errs field.ErrorList
	var names []string
	for index, volume := range c.Volumes {
		names = append(names, volume.Name)
		errs = append(errs, validateMountSource(path.Index(index).Child("path"), volume.Path)...)
	}
	return append(errs, validateNames(names, func(index int) *field.Path { return path.Index(index).Child("name") })...)
}

// validateNesting rejects a path that a Job could replace with a symbolic link, through a writable volume that contains
// it. The engine would follow that link on the host, and mount any directory. It also rejects a volume that contains the
// worker's own files.
func (c *Config) validateNesting() field.ErrorList {
	var errs field.ErrorList
	for index, outer := range c.Volumes {
		path := field.NewPath("volumes").Index(index).Child("path")
		for _, inner := range c.Volumes {
			if !outer.ReadOnly && isBelow(inner.Path, outer.Path) {
				errs = append(errs, field.Invalid(path, outer.Path, fmt.Sprintf("must be readOnly, because it contains the volume %q", inner.Name)))
			}
		}
		for _, ownPath := range []string{c.Kubeconfig, strings.TrimPrefix(c.Engine, "unix://"), filepath.Join(c.StateDirectory, "*")} {
			if isBelow(ownPath, outer.Path) {
				errs = append(errs, field.Invalid(path, outer.Path, "must not contain "+ownPath))
			}
		}
	}
	return errs
}

// isBelow reports whether path is lexically inside directory, and is not directory itself.
func isBelow(path, directory string) bool {
	return strings.HasPrefix(filepath.Clean(path), filepath.Clean(directory)+"/")
}

// validateNames requires that names are distinct DNS labels.
func validateNames(names []string, getPath func(index int) *field.Path) field.ErrorList {
	var errs field.ErrorList
	for index, name := range names {
		for _, problem := range validation.IsDNS1123Label(name) {
			errs = append(errs, field.Invalid(getPath(index), name, problem))
		}
		if slices.Contains(names[:index], name) {
			errs = append(errs, field.Duplicate(getPath(index), name))
		}
	}
	return errs
}

func validateMountSource(path *field.Path, directory string) field.ErrorList {
	if err := engine.ValidateMountPath(directory); err != nil {
		return field.ErrorList{field.Invalid(path, directory, err.Error())}
	}
	return nil
}
