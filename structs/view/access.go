package view

import (
	"time"

	"github.com/muster/muster/structs"
)

// User is someone who may use the cluster.
type User struct {
	Name    string `json:"name"`
	Account string `json:"unix"` // by default, the same as Name
	Admin   bool   `json:"admin"`
}

// Token is a new credential. It is shown once.
type Token struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires_at,omitzero"`
}

// JoinTokenRequest asks for a token with which a server or clients can join.
type JoinTokenRequest struct {
	Role string           `json:"role"`          // "server" or "client"
	TTL  structs.Duration `json:"ttl,omitempty"` // by default, a day
}
