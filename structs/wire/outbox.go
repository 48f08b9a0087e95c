package wire

import (
	"errors"
	"io"
	"sync"
)

// maxUnsentBytes is how far a peer may fall behind before it is cut off. It then
// connects again, and gets the present state in place of the history.
const maxUnsentBytes = MaxMessageBytes

// Outbox sends messages in order without making its caller wait. All that has
// gathered during one write goes out in the next.
type Outbox struct {
	stream io.Writer
	broken func(error)

	mu      sync.Mutex
	unsent  []byte
	writing bool
}

// NewOutbox returns an outbox that calls broken, which must not block, when a
// message cannot be sent.
func NewOutbox(stream io.Writer, broken func(error)) *Outbox {
	return &Outbox{stream: stream, broken: broken}
}

// Send queues a message.
func (o *Outbox) Send(message any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	unsent, err := appendFrame(o.unsent, message)
	if err == nil && len(unsent) > maxUnsentBytes {
		err = errors.New("the peer has fallen too far behind")
	}
	if err != nil {
		o.broken(err)
		return
	}
	if o.unsent = unsent; !o.writing {
		o.writing = true
		go o.write()
	}
}

func (o *Outbox) write() {
	for {
		o.mu.Lock()
		frames := o.unsent
		o.unsent, o.writing = nil, frames != nil
		o.mu.Unlock()
		if frames == nil {
			return
		}
		if _, err := o.stream.Write(frames); err != nil {
			o.broken(err)
		}
	}
}
