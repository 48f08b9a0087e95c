package sdk

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Config says where a cluster is, how to recognise it, and who is calling.
type Config struct {
	Servers []string `json:"servers"` // each is host:port
	CA      string   `json:"ca"`      // the cluster's certificate authority, in PEM
	Token   string   `json:"token"`
}

// ConfigVariable is the environment variable that overrides [DefaultPath].
const ConfigVariable = "MUSTER_CONFIG"

// ErrNotLoggedIn is what [Load] wraps when there is no file.
var ErrNotLoggedIn = errors.New("you are not logged in to a cluster")

// DefaultPath is $MUSTER_CONFIG, or else muster/config.json in the user's config
// directory.
func DefaultPath() (string, error) {
	if path := os.Getenv(ConfigVariable); path != "" {
		return path, nil
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no place for Muster's config (%w): set %s to a file's path", err, ConfigVariable)
	}
	return filepath.Join(dir, "muster", "config.json"), nil
}

// Load reads and checks a config file.
func Load(path string) (Config, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, fmt.Errorf("%w (there is no %s): run `muster login`, start one with `muster dev`, or use `muster run --local`", ErrNotLoggedIn, path)
	} else if err != nil {
		return Config{}, err
	}
	var config Config
	if err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &config); err == nil {
		err = config.validate()
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w; `muster login` writes it afresh", path, err)
	}
	return config, nil
}

// Save replaces the file at path in one step, with one that only its owner can
// read.
func (c Config) Save(path string) error {
	data, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, append(data, '\n'), 0o600, renameio.WithStaticPermissions(0o600))
}

func (c Config) validate() error {
	switch {
	case len(c.Servers) == 0:
		return errors.New(`"servers" lists no address`)
	case c.CA == "":
		return errors.New(`"ca" is missing`)
	case c.Token == "":
		return errors.New(`"token" is missing`)
	}
	for _, address := range c.Servers {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return fmt.Errorf(`"servers": %q is not an address such as 10.0.0.1:7400`, address)
		}
	}
	return nil
}
