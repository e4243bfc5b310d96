package jetson

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/test/fixture"
)

func TestParsePowerMode(t *testing.T) {
	// The configuration has an inactive mode with a similar ID, indentation, CRLF and a comment.
	const configFormat = "< POWER_MODEL ID=10 NAME=1W >\n  < POWER_MODEL ID=0 NAME=%s >\r\nGPU MAX_FREQ -1 # none\r\n"
	expectedWattsByName := map[string]int{
		"MODE_30W":       30,
		"15W":            15,
		"7W_AI":          7,
		"MODE_15W_6CORE": 15,
		"MAXN":           0,
		"MAXN_SUPER":     0,
	}
	for name, expectedWatts := range expectedWattsByName {
		t.Run(name, func(t *testing.T) {
			actual := ParsePowerMode(fmt.Sprintf(configFormat, name), "pmode:0000 fmode:quiet")
			if diff := cmp.Diff(PowerMode{Name: name, Watts: expectedWatts}, actual); diff != "" {
				t.Errorf("Unexpected mode (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestParsePowerModeOfHardwareCapture(t *testing.T) {
	actual := ParsePowerMode(fixture.ReadHardwareCapture(t, "nvpmodel.conf.orin-nano-excerpt.txt"), "pmode:0003")
	if diff := cmp.Diff(PowerMode{Name: "CUSTOM", GPUHertz: 1020e6}, actual); diff != "" {
		t.Errorf("Unexpected mode (-expected +actual):\n%s", diff)
	}
}

func TestParseResidencyOfHardwareCapture(t *testing.T) {
	actual := parseResidency(fixture.ReadHardwareCapture(t, "trans_stat.mali-g31.txt"))
	fixture.RequireNoError(t,
		fixture.CheckValue("the number of frequencies", len(actual), 8),
		fixture.CheckValue("the time at 50 MHz", actual[50e6], 144),
		fixture.CheckValue("the time at 500 MHz", actual[500e6], 4032),
	)
}

func TestParseTegrastatsOfHardwareCapture(t *testing.T) {
	samples, err := ParseTegrastats(strings.NewReader(fixture.ReadHardwareCapture(t, "tegrastats.txt")))
	fixture.RequireNoError(t, err)

	var actual []string
	for _, sample := range samples {
		actual = append(actual, fmt.Sprintf("%.2f@%d %.1fW", sample.GPU.Load, sample.GPU.MHz, sample.Watts))
	}
	expected := []string{
		"0.00@76 2.8W", "0.00@114 5.3W", "0.00@0 6.8W", "0.14@407 22.4W", "0.84@713 17.9W",
		"0.00@0 4.9W", "0.12@0 4.5W", "0.00@314 19.8W", "0.00@0 87.4W",
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("Unexpected samples (-expected +actual):\n%s", diff)
	}
}

// FuzzParsers passes each input to several parsers, which must not panic or return values out of range.
func FuzzParsers(f *testing.F) {
	f.Add("< POWER_MODEL ID=1 NAME=25W >\nGPU MAX_FREQ 918000000\n", "pmode:0001")
	f.Add("RAM 974/7546MB GR3D_FREQ 12%@[612] EMC_FREQ 3%@2133 VDD_IN 5000mW/4000mW\n", "* 306000000:  0  1  500\n")
	f.Fuzz(func(t *testing.T, configOrLog, statusOrTransStat string) {
		mode := ParsePowerMode(configOrLog, statusOrTransStat)
		if min(int64(mode.Watts), mode.GPUHertz, mode.MemoryHertz) < 0 {
			t.Errorf("ParsePowerMode() returned a negative value: %+v", mode)
		}
		parseResidency(statusOrTransStat)
		samples, _ := ParseTegrastats(strings.NewReader(configOrLog))
		for _, sample := range samples {
			if sample.GPU.MHz > sample.GPU.MaxMHz || sample.GPU.Load > 1 || sample.Watts < 0 {
				t.Errorf("ParseTegrastats() returned a value out of range: %+v", sample)
			}
		}
	})
}

// The time column is 10 characters wide, so it touches the previous column after 11.6 days at one frequency.
func TestParseResidencyWithFullColumns(t *testing.T) {
	const transStat = `     From  :   To
           : 3060000001020000000   time(ms)
* 306000000:         0       4171000000123
 1020000000:       416         012000000456
Total transition : 833
`
	if diff := cmp.Diff(residency{306e6: 1000000123, 1020e6: 12000000456}, parseResidency(transStat)); diff != "" {
		t.Errorf("Unexpected residency (-expected +actual):\n%s", diff)
	}
}
