package model

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
)

func TestListActiveMIGGrants(t *testing.T) {
	lowerHalf := v1alpha1.MIGInstance{Profile: "3g.40gb", Start: 0, Size: 4}
	upperHalf := v1alpha1.MIGInstance{Profile: "3g.40gb", Start: 4, Size: 4}
	firstSlice := v1alpha1.MIGInstance{Profile: "1g.10gb", Start: 0, Size: 1}
	initOnLowerHalf := grant.Grant{Container: "init", MIG: lowerHalf, Role: grant.RoleInit}
	initOnFirstSlice := grant.Grant{Container: "init", MIG: firstSlice, Role: grant.RoleInit}
	mainOnLowerHalf := grant.Grant{Container: "main", MIG: lowerHalf}
	mainOnUpperHalf := grant.Grant{Container: "main", MIG: upperHalf}

	testCases := map[string]struct {
		grants             []grant.Grant
		stage              int
		isSandboxStopped   bool
		expectedContainers []string
	}{
		"no sandbox": {
			grants:           []grant.Grant{mainOnLowerHalf},
			isSandboxStopped: true,
		},
		"grant without MIG": {
			grants: []grant.Grant{{Container: "main", VRAM: 1}},
		},
		"later stage without a conflict is created early": {
			grants:             []grant.Grant{mainOnUpperHalf, initOnFirstSlice},
			expectedContainers: []string{"init", "main"},
		},
		"later stage with overlapping slices waits": {
			grants:             []grant.Grant{initOnFirstSlice, mainOnLowerHalf},
			expectedContainers: []string{"init"},
		},
		"later stage with the same profile waits": {
			grants:             []grant.Grant{initOnLowerHalf, mainOnUpperHalf},
			expectedContainers: []string{"init"},
		},
		"completed init container is omitted": {
			grants:             []grant.Grant{initOnFirstSlice, mainOnLowerHalf},
			stage:              mainOnLowerHalf.StartOrder(),
			expectedContainers: []string{"main"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			tenant := Tenant{Record: grant.Record{Grants: testCase.grants}, Stage: testCase.stage}
			if !testCase.isSandboxStopped {
				tenant.SandboxID = "sandbox"
			}
			var actualContainers []string
			for _, active := range tenant.ListActiveMIGGrants() {
				actualContainers = append(actualContainers, active.Container)
			}
			if diff := cmp.Diff(testCase.expectedContainers, actualContainers); diff != "" {
				t.Errorf("unexpected containers (-expected +actual):\n%s", diff)
			}
		})
	}
}
