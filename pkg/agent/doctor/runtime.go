package doctor

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/nri"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
)

// runtimeTimeout limits the time to wait for the container runtime.
const runtimeTimeout = 20 * time.Second

// checkRuntime adds a section for the container runtime to report. needsCDI is true if any card is injected through CDI.
func checkRuntime(ctx context.Context, report *diagnostics.Report, connector *nri.Connector, needsCDI bool) {
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
	defer cancel()

	report.StartSection("Runtime")
	runtime, err := connector.InspectRuntime(ctx)
	if err != nil {
		report.AddFailure("CRI", err.Error(), "start containerd or CRI-O, and run this command as root")
		return
	}

	if needsCDI && !runtime.InjectsCDI {
		report.AddFailure("CRI", runtime.Name+" cannot inject NVIDIA's devices through NRI", "use "+model.CDIRuntimeVersions)
	} else {
		report.AddPass("CRI", runtime.Name)
	}

	if runtime.Connected {
		report.AddPass("NRI", "enabled")
	} else {
		report.AddFailure("NRI", runtime.ConnectionErr.Error(), "enable NRI in the runtime's configuration, and restart it")
	}

	if runtime.ValidatorEnabled == metav1.ConditionTrue {
		report.AddPass("Validator", "on")
	} else {
		report.AddWarning("Validator", "not known to be on, so after a reboot a tenant may start once without its card",
			"turn NRI's default validator on (containerd 2.2, CRI-O 1.34)")
	}
}
