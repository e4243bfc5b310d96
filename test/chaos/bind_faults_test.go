package chaos

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// bindFault is what happens to one bind request. With every fault, the scheduler receives a gateway timeout.
type bindFault int

const (
	bindFaultNone bindFault = iota
	// bindFaultResponseLost commits the bind before the scheduler receives the timeout.
	bindFaultResponseLost
	// bindFaultLateCommit commits the bind after the scheduler has received the timeout.
	bindFaultLateCommit
	// bindFaultRequestLost never commits the bind.
	bindFaultRequestLost
)

// bindFaultInjector applies each fault to one in sixty bind requests.
type bindFaultInjector struct {
	mu         sync.Mutex
	random     *rand.Rand
	faultCount int
	isDisabled bool
}

// interceptBind is a harness.BindInterceptor.
func (b *bindFaultInjector) interceptBind(_ string, forward func() int) int {
	switch b.selectFault() {
	case bindFaultNone:
		return forward()
	case bindFaultResponseLost:
		forward()
	case bindFaultLateCommit:
		time.AfterFunc(400*time.Millisecond, func() {
			forward()
		})
	case bindFaultRequestLost:
		// The request is dropped.
	}
	return http.StatusGatewayTimeout
}

func (b *bindFaultInjector) selectFault() bindFault {
	b.mu.Lock()
	defer b.mu.Unlock()
	faults := []bindFault{bindFaultResponseLost, bindFaultLateCommit, bindFaultRequestLost}
	index := b.random.IntN(60)
	if b.isDisabled || index >= len(faults) {
		return bindFaultNone
	}
	b.faultCount++
	return faults[index]
}

func (b *bindFaultInjector) disable() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isDisabled = true
}

func (b *bindFaultInjector) getFaultCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.faultCount
}
