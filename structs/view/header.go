package view

// The HTTP headers that the API gives a meaning to.
const (
	// KeyHeader makes a write happen once, however often it is sent.
	KeyHeader = "Idempotency-Key"
	// LeaderHeader has the leader's address, where requests are answered soonest.
	LeaderHeader = "Muster-Leader"
	// ServersHeader has every server's address, separated by commas.
	ServersHeader = "Muster-Servers"
)

// ErrorTrailer says why an archive of files stops short.
const ErrorTrailer = "Muster-Error"
