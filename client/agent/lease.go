package agent

import "github.com/muster/muster/structs"

const (
	// beatsPerLease leaves time to find another leader before the lease ends.
	beatsPerLease = 6
	// leastPatience keeps a short lease from dropping a leader that is only busy.
	leastPatience = 2 * structs.Second
)

// lease is the node's right to run tasks. It is counted from when a heartbeat was
// sent, so it always ends before the leader takes it to have.
type lease struct {
	length structs.Duration
	until  structs.Uptime // zero if this agent holds none

	nextBeat   structs.Uptime // zero if there is no connection
	unanswered structs.Uptime // when the oldest such heartbeat was sent, or zero
}

func (l *lease) connect(now structs.Uptime, length structs.Duration) {
	l.length, l.nextBeat, l.unanswered = length, now, 0
}

func (l *lease) disconnect() { l.nextBeat, l.unanswered = 0, 0 }

func (l *lease) held() bool { return l.until != 0 }

// renew takes the answer to a heartbeat, and reports whether it was of any use.
func (l *lease) renew(now, sent structs.Uptime) bool {
	l.unanswered = 0
	until := sent.Add(l.length)
	if sent > now || until <= max(now, l.until) {
		return false
	}
	l.until = until
	return true
}

// expire reports, once, that the lease has ended.
func (l *lease) expire(now structs.Uptime) bool {
	if !l.held() || now < l.until {
		return false
	}
	l.until = 0
	return true
}

type beat int

const (
	keepWaiting beat = iota
	sendHeartbeat
	giveUp
)

func (l *lease) beat(now structs.Uptime) beat {
	interval := l.length / beatsPerLease
	switch {
	case l.nextBeat == 0 || now < l.nextBeat:
		return keepWaiting
	case l.unanswered != 0 && now.Sub(l.unanswered) >= max(interval, leastPatience):
		l.disconnect()
		return giveUp
	case l.unanswered == 0:
		l.unanswered = now
	}
	l.nextBeat = now.Add(interval)
	return sendHeartbeat
}

func (l *lease) wakeAt() structs.Uptime { return structs.Earliest(l.nextBeat, l.until) }
