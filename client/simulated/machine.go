package simulated

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
)

// Machine is a [Core] on the real clock.
type Machine struct {
	profile structs.NodeProfile
	booted  time.Time
	wake    chan struct{}
	alarm   *time.Timer

	mu   sync.Mutex
	core Core
}

// NewMachine returns a machine that offers exactly what profile says.
func NewMachine(profile structs.NodeProfile) *Machine {
	m := &Machine{profile: profile, booted: time.Now().Add(-time.Second), wake: make(chan struct{}, 1)}
	m.core.Boot = structs.Time(m.booted.UnixNano())
	m.alarm = time.AfterFunc(0, m.notify)
	return m
}

func (m *Machine) notify() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// Profile says what the node offers.
func (m *Machine) Profile() structs.NodeProfile { return m.profile }

// Uptime reads the machine's clock.
func (m *Machine) Uptime() structs.Uptime { return structs.Uptime(time.Since(m.booted)) }

// Wake has a value whenever there may be news.
func (m *Machine) Wake() <-chan struct{} { return m.wake }

// Do carries out orders.
func (m *Machine) Do(orders agent.Orders) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.core.Do(m.Uptime(), orders)
	m.notify()
}

// News takes what has happened since the last call.
func (m *Machine) News() (agent.News, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.Uptime()
	m.core.Advance(now)
	if at := m.core.WakeAt(); at != 0 {
		m.alarm.Reset(at.Sub(now).Std())
	}
	return m.core.News(), nil
}

// OpenLog returns a log with nothing in it.
func (*Machine) OpenLog(context.Context, wire.LogRequest) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(view.LogChunk{Stream: view.LogEnd}.Append(nil))), nil
}

// OpenSession refuses.
func (*Machine) OpenSession(context.Context, wire.SessionRequest) (io.ReadWriteCloser, error) {
	return nil, errors.New("it is simulated, and runs no processes")
}
