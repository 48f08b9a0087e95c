package structs

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Time is a moment on the wall clock, in nanoseconds since 1970. Zero means
// never.
type Time int64

// Now reads the wall clock.
func Now() Time { return Time(time.Now().UnixNano()) }

// Add returns the moment d after t.
func (t Time) Add(d Duration) Time { return t + Time(d) }

// Sub returns the time from earlier to t.
func (t Time) Sub(earlier Time) Duration { return Duration(t - earlier) }

// UTC converts t, keeping zero as zero.
func (t Time) UTC() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(t)).UTC()
}

// Earliest returns the earlier of two moments, where zero is never.
func Earliest[Moment Time | Uptime](a, b Moment) Moment {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// Uptime is a moment on one machine's own clock, which never steps and keeps
// counting through a suspend (CLOCK_BOOTTIME on a node). Leases are measured on
// it, so they do not depend on two machines agreeing about the time.
type Uptime int64

// Add returns the moment d after u.
func (u Uptime) Add(d Duration) Uptime { return u + Uptime(d) }

// Sub returns the time from earlier to u.
func (u Uptime) Sub(earlier Uptime) Duration { return Duration(u - earlier) }

// Duration is a length of time that users write as 90s, 4h or 2d12h.
type Duration time.Duration

// The units.
const (
	Millisecond = Duration(time.Millisecond)
	Second      = Duration(time.Second)
	Minute      = Duration(time.Minute)
	Hour        = Duration(time.Hour)
	Day         = 24 * Hour
)

// maxDuration leaves room to add a duration to any Time.
const maxDuration = 36500 * Day

// Std converts d for the standard library.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// Set parses a duration.
func (d *Duration) Set(text string) error {
	bad := fmt.Errorf("%q is not a duration such as 30s, 4h or 2d12h", text)
	rest := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	var days float64
	if number, after, found := strings.Cut(rest, "d"); found {
		var err error
		if days, err = strconv.ParseFloat(number, 64); err != nil || !(days >= 0) {
			return bad
		}
		rest = "0s" + after
	}
	clock, err := time.ParseDuration(rest)
	if err != nil || clock < 0 {
		return bad
	}
	if days*float64(Day)+float64(clock) > float64(maxDuration) {
		return fmt.Errorf("%q is above the limit of 100 years", text)
	}
	*d = Duration(days*float64(Day)) + Duration(clock)
	return nil
}

func (d Duration) String() string {
	text := d.Std().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error { return d.Set(string(text)) }
