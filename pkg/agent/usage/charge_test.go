package usage

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

// The container has a budget of 4Gi, and its clients report 3Gi. Its charge becomes 3584Mi after the first sample.
func TestSampleCardReusesChargeOnlyWhileNothingHasChanged(t *testing.T) {
	const newCharge = 3584 * size.Mi
	testCases := map[string]struct {
		oldCharge    size.Bytes
		change       func(*managerEnv)
		expectedVRAM size.Bytes
	}{
		"nothing has changed": {
			change:       func(*managerEnv) { time.Sleep(4 * time.Second) },
			expectedVRAM: 3 * size.Gi,
		},
		"charge is too old": {
			change:       func(*managerEnv) { time.Sleep(5 * time.Second) },
			expectedVRAM: newCharge,
		},
		"clients have changed": {
			change:       func(env *managerEnv) { env.reader.clients[0].VRAM++ },
			expectedVRAM: newCharge,
		},
		"cap has changed": {
			change: func(env *managerEnv) {
				env.Containers[0].Limits = map[string]model.Limit{agenttest.CardName: model.NewFixedLimit(5 * size.Gi)}
			},
			expectedVRAM: newCharge,
		},
		"container has no cap": {
			change:       func(env *managerEnv) { env.Mode = model.EnforcementObserve },
			expectedVRAM: newCharge,
		},
		"charge was above the cap": {
			oldCharge:    5 * size.Gi,
			change:       func(*managerEnv) {},
			expectedVRAM: newCharge,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newManagerEnv()
				env.manager.opts.MaxChargeAge = 5 * time.Second
				env.reader.chargedVRAM = testCase.oldCharge
				env.manager.SampleCard(t.Context(), agenttest.CardName, env.Card)

				env.reader.chargedVRAM = newCharge
				testCase.change(env)
				sample, _ := env.manager.SampleCard(t.Context(), agenttest.CardName, env.Card)
				RequireNoError(t, CheckValue("the VRAM", sample.Containers[0].VRAM, testCase.expectedVRAM))
			})
		})
	}
}
