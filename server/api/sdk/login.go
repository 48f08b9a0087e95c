package sdk

import (
	"context"
	"fmt"
	"strings"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
)

// Login turns a login token's text into a Config, and says whom it acts as. The
// secret goes only to a server of the authority that the token names.
func Login(ctx context.Context, text string) (Config, view.User, error) {
	token, err := identity.ReadToken(strings.NewReader(text), structs.LoginToken)
	if err != nil {
		return Config{}, view.User{}, err
	}
	config := Config{Servers: token.Servers, Token: token.String()}
	if config.CA, err = token.FetchCA(ctx); err != nil {
		return Config{}, view.User{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	client, err := New(config)
	if err != nil {
		return Config{}, view.User{}, err
	}
	defer client.Close()
	user, err := client.Whoami(ctx)
	if err != nil {
		return Config{}, view.User{}, err
	}
	config.Servers = client.Servers()
	return config, user, nil
}
