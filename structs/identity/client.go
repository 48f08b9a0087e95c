package identity

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/format"
)

// ErrNotJoined means that a data directory has no identity, and that no token was
// given to get one with.
var ErrNotJoined = errors.New("the data directory has not joined a cluster")

// Client is the identity of one client data directory. It is safe for concurrent
// use.
type Client struct {
	path   string
	config *tls.Config

	mu     sync.Mutex
	stored clientFile
}

// clientFile is identity.json. It is written whole, so a crash while joining
// leaves either all of it or nothing.
type clientFile struct {
	Format      format.Version `json:"format"`
	CA          string         `json:"ca"`
	Certificate []byte         `json:"certificate"`
	Key         []byte         `json:"key"`
	Servers     []string       `json:"servers"`
}

// OpenClient loads the identity in dataDir. If there is none it joins with token,
// waiting for a server until ctx ends. The token may be nil.
func OpenClient(ctx context.Context, dataDir string, token *Token) (*Client, error) {
	client := &Client{path: filepath.Join(dataDir, "identity.json")}
	data, err := os.ReadFile(client.path)
	switch {
	case err == nil:
		err = json.Unmarshal(data, &client.stored)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case token == nil:
		return nil, ErrNotJoined
	default:
		// Tasks run under other accounts, in folders beneath this one.
		if err := os.MkdirAll(dataDir, 0o711); err != nil {
			return nil, err
		}
		if err := client.join(ctx, token); err != nil {
			return nil, err
		}
		err = nil
	}
	if err == nil {
		err = client.load(token)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", client.path, err)
	}
	return client, nil
}

func (c *Client) join(ctx context.Context, token *Token) error {
	if err := token.Expect(structs.JoinClientToken); err != nil {
		return err
	}
	key, err := newKey()
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return err
	}
	var answer JoinClientResponse
	if err := token.join(ctx, JoinClientPath, JoinClientRequest{PublicKey: public}, &answer); err != nil {
		return err
	}
	return c.store(clientFile{
		Format:      format.NodeStore.Newest,
		CA:          answer.CA,
		Certificate: answer.Certificate,
		Key:         private,
		Servers:     answer.Servers,
	})
}

func (c *Client) load(token *Token) error {
	if err := format.NodeStore.Check(c.stored.Format); err != nil {
		return err
	}
	leaf, err := x509.ParseCertificate(c.stored.Certificate)
	if err != nil {
		return err
	}
	key, err := x509.ParsePKCS8PrivateKey(c.stored.Key)
	if err != nil {
		return err
	}
	if c.config, err = UserTLS(c.stored.CA); err != nil {
		return err
	}
	c.config.Certificates = []tls.Certificate{{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}}
	if token == nil {
		return nil
	}
	if ca, _ := pem.Decode([]byte(c.stored.CA)); sha256.Sum256(ca.Bytes) != token.CA {
		return errors.New("this client belongs to another cluster than the token does: to join that one, use a new data directory")
	}
	// A fresh token is how a client learns that all the servers have moved.
	for _, address := range token.Servers {
		if !slices.Contains(c.stored.Servers, address) {
			c.stored.Servers = append(c.stored.Servers, address)
		}
	}
	return nil
}

func (c *Client) store(file clientFile) error {
	data, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(c.path, data, 0o600); err != nil {
		return err
	}
	c.stored = file
	return nil
}

// Servers returns the addresses that the servers were last known at.
func (c *Client) Servers() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.stored.Servers)
}

// Remember stores the servers' addresses for the next start. It writes nothing if
// they are the same as before, or if there are none.
func (c *Client) Remember(servers []string) error {
	servers = slices.Sorted(slices.Values(servers))
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(servers) == 0 || slices.Equal(servers, slices.Sorted(slices.Values(c.stored.Servers))) {
		return nil
	}
	file := c.stored
	file.Servers = servers
	return c.store(file)
}

// Dial connects to a server, to speak the protocol that alpn names.
func (c *Client) Dial(ctx context.Context, address, alpn string) (net.Conn, error) {
	conn, err := dial(ctx, c.config, address, alpn)
	if err != nil {
		return nil, err
	}
	return conn, nil
}
