package sdk

import (
	"context"
	"net/http"

	"github.com/muster/muster/structs/view"
)

// Whoami returns the user that the client acts as.
func (c *Client) Whoami(ctx context.Context) (view.User, error) {
	return call[view.User](ctx, c, request{method: http.MethodGet, path: "/v1/whoami"})
}

// Users lists every user, by name.
func (c *Client) Users(ctx context.Context) ([]view.User, error) {
	return call[[]view.User](ctx, c, request{method: http.MethodGet, path: "/v1/users"})
}

// AddUser makes a user, and returns their first login token.
func (c *Client) AddUser(ctx context.Context, user view.User) (view.Token, error) {
	return call[view.Token](ctx, c, request{method: http.MethodPost, path: "/v1/users", body: user})
}

// RemoveUser removes a user and their tokens.
func (c *Client) RemoveUser(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: "/v1/users/{}", name: name})
	return err
}

// LoginToken makes another login token for a user.
func (c *Client) LoginToken(ctx context.Context, user string) (view.Token, error) {
	return call[view.Token](ctx, c, request{method: http.MethodPost, path: "/v1/users/{}/tokens", name: user})
}

// JoinToken makes a token with which a server or clients can join.
func (c *Client) JoinToken(ctx context.Context, join view.JoinTokenRequest) (view.Token, error) {
	return call[view.Token](ctx, c, request{method: http.MethodPost, path: "/v1/tokens/join", body: join})
}
