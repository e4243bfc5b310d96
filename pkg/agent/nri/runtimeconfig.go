package nri

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

// runtimeConfig has the settings of containerd and of CRI-O that enable NRI's default validator.
type runtimeConfig struct {
	// Imports are glob patterns of further files. A relative pattern is relative to the importing file.
	Imports []string `toml:"imports"`
	Plugins struct {
		NRI struct {
			Validator struct {
				Enable *bool `toml:"enable"`
			} `toml:"default_validator"`
		} `toml:"io.containerd.nri.v1.nri"`
	} `toml:"plugins"`
	CRIO struct {
		NRI struct {
			Validator struct {
				Enable *bool `toml:"nri_enable_default_validator"`
			} `toml:"default_validator"`
		} `toml:"nri"`
	} `toml:"crio"`
}

// readValidatorSetting reports whether the files that match patterns under hostRoot, and their imports, enable NRI's
// default validator. The last file that has the setting decides. The result is unknown if no file exists or one cannot
// be parsed. defaultImports are read too, unless the first file has an imports key.
func readValidatorSetting(hostRoot string, patterns, defaultImports []string) metav1.ConditionStatus {
	configs, err := readConfigs(hostRoot, patterns)
	if err == nil && (len(configs) == 0 || configs[0].Imports == nil) {
		configs, err = readConfigs(hostRoot, slices.Concat(patterns, defaultImports))
	}
	if err != nil || len(configs) == 0 {
		return metav1.ConditionUnknown
	}
	isEnabled := false
	for _, config := range configs {
		if setting := cmp.Or(config.Plugins.NRI.Validator.Enable, config.CRIO.NRI.Validator.Enable); setting != nil {
			isEnabled = *setting
		}
	}
	if isEnabled {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

// readConfigs returns the files that match patterns and their imports, each once, in the runtime's breadth-first order.
func readConfigs(hostRoot string, patterns []string) ([]runtimeConfig, error) {
	var configs []runtimeConfig
	visitedPaths := sets.New[string]()
	pendingPatterns := patterns
	for len(pendingPatterns) > 0 {
		pattern := pendingPatterns[0]
		pendingPatterns = pendingPatterns[1:]
		for _, path := range hostfs.Glob(hostRoot, pattern) {
			if visitedPaths.Has(path) {
				continue
			}
			visitedPaths.Insert(path)
			config, err := readConfig(path)
			if err != nil {
				return nil, err
			}
			configs = append(configs, config)
			for _, imported := range config.Imports {
				if !filepath.IsAbs(imported) {
					imported = filepath.Join(filepath.Dir(pattern), imported)
				}
				pendingPatterns = append(pendingPatterns, imported)
			}
		}
	}
	return configs, nil
}

func readConfig(path string) (runtimeConfig, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return runtimeConfig{}, err
	}
	var config runtimeConfig
	err = toml.Unmarshal(content, &config)
	return config, err
}
