package state_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestValidateGrants(t *testing.T) {
	// The node has a card of 16Gi with a tenant of 8Gi, and a MIG card with a tenant on slices 4 to 7.
	cards := fixture.NewCards(t, sixteenGiCard+", {model: h100-80gb, mig: true}")
	cards[0].Status.Hardware.ID = "new-device"
	newInstanceGrant := func(start int32) grant.Grant {
		instance := v1alpha1.MIGInstance{Profile: "3g.40gb", Start: start, Size: 4}
		return grant.Grant{Card: cards[1].Name, VRAM: 39 * size.Gi, MIG: instance}
	}
	pods := []corev1.Pod{
		*newTenant(t, "tenant", 8*size.Gi),
		*fixture.NewBoundPod(t, "mig-tenant", nodeName, newInstanceGrant(4)),
	}
	node := state.NewFromObjects(nil, cards, pods).Node(nodeName)

	testCases := map[string]struct {
		grant         grant.Grant
		expectedError string
	}{
		"reserved VRAM is ignored": {grant: grant.Grant{Card: cardName, VRAM: 8*size.Gi - 1}},
		"free placement":           {grant: newInstanceGrant(0)},
		"budgets fill the card": {
			grant:         grant.Grant{Card: cardName, VRAM: 8 * size.Gi},
			expectedError: "the card has 16Gi, and earlier pods are granted 8Gi",
		},
		"unknown card": {
			grant:         grant.Grant{Card: "other", VRAM: size.Gi},
			expectedError: "card other is not on this node",
		},
		"replaced device": {
			grant:         grant.Grant{Card: cardName, VRAM: size.Gi, HardwareID: "old-device"},
			expectedError: "the grant is for old-device, but the card is now new-device",
		},
		"exclusive grant on a shared card": {
			grant:         grant.Grant{Card: cardName, VRAM: size.Gi, Exclusive: true},
			expectedError: "exclusive grant conflicts with pod default/tenant",
		},
		"no budget": {
			grant:         grant.Grant{Card: cardName},
			expectedError: "the grant has no budget",
		},
		"SMs on a card without partitions": {
			grant:         grant.Grant{Card: cardName, VRAM: size.Gi, SMs: v1alpha1.SMRange{Count: 4}},
			expectedError: "can partition only 0",
		},
		"budget on a MIG card": {
			grant:         grant.Grant{Card: cards[1].Name, VRAM: size.Gi},
			expectedError: "MIG mode is not the one that the grant was made for",
		},
		"illegal placement":  {grant: newInstanceGrant(1), expectedError: "no placement for 3g.40gb at slice 1"},
		"occupied placement": {grant: newInstanceGrant(4), expectedError: "at index 4 are already granted"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			err := node.ValidateGrants([]grant.Grant{testCase.grant})
			if testCase.expectedError == "" {
				fixture.RequireNoError(t, err)
				return
			}
			fixture.RequireNoError(t, fixture.CheckErrorContains(err, testCase.expectedError))
		})
	}
}
