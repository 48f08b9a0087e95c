package render

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/muster/muster/structs"
)

// Meter shows how far a transfer has come, on one line that it rewrites. It shows
// nothing unless it writes to a terminal, nor for a transfer that is over at once.
type Meter struct {
	to io.Writer

	mu    sync.Mutex
	drawn time.Time
	shown bool
}

const (
	meterPeriod = 100 * time.Millisecond
	clearLine   = "\r\x1b[K"
)

// NewMeter returns a meter that has shown nothing yet.
func NewMeter(to io.Writer) *Meter {
	if file, isFile := to.(*os.File); !isFile || !term.IsTerminal(int(file.Fd())) {
		to = io.Discard
	}
	return &Meter{to: to, drawn: time.Now()}
}

// Start begins a transfer, whose total is zero if unknown. The function that it
// returns counts bytes, and fails once ctx has ended.
func (m *Meter) Start(ctx context.Context, what string, total structs.Bytes) func(bytes int) error {
	var done structs.Bytes
	return func(bytes int) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if done += structs.Bytes(bytes); time.Since(m.drawn) >= meterPeriod {
			line := fmt.Sprintf("%smuster: %s: %s", clearLine, what, done.Rounded())
			if total > 0 {
				line += fmt.Sprintf(" of %s (%d%%)", total.Rounded(), 100*done/total)
			}
			fmt.Fprint(m.to, line)
			m.drawn, m.shown = time.Now(), true
		}
		return ctx.Err()
	}
}

// Clear takes the line away.
func (m *Meter) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shown {
		fmt.Fprint(m.to, clearLine)
	}
	m.shown = false
}
