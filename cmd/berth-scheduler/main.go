// Command berth-scheduler places pods on shared GPUs.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // Registers --logging-format=json.
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // Registers the metrics of client-go.

	"github.com/berth-sh/berth/pkg/scheduler/app"
)

func main() {
	os.Exit(cli.Run(app.NewCommand()))
}
