package host

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"slices"

	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/client/launch"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
)

// defaultPorts lie below those that Linux gives to outgoing connections.
var defaultPorts = structs.Range{First: 20000, Last: 29999}

func newProfile(config *Config, found *nodeenv.Machine) (profile structs.NodeProfile, err error) {
	profile = structs.NodeProfile{
		Name: config.Name, Address: config.Advertise, Ports: cmp.Or(config.Ports, defaultPorts),
		Labels: config.Labels, Version: structs.Version,
	}
	if profile.Name == "" {
		if profile.Name, err = os.Hostname(); err != nil || structs.CheckName(profile.Name) != nil {
			return profile, errors.New("this machine's name cannot name a node: give one with --name")
		}
	}
	if profile.Address == "" {
		profile.Address = firstAddress()
	}
	if os.Geteuid() != 0 {
		profile.Owner = launch.Self()
	}
	if profile.Hardware, err = found.Offer(config.Offer); err != nil {
		return profile, err
	}
	return profile, profile.Validate()
}

// firstAddress prefers IPv4, which every framework can use.
func firstAddress() string {
	best := net.IPv4(127, 0, 0, 1)
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			if best.IsLoopback() || best.To4() == nil && network.IP.To4() != nil {
				best = network.IP
			}
		}
	}
	return best.String()
}

func unenforced(conn *keeper.Conn) []structs.Unenforced {
	lacks := slices.Clone(conn.Layout.Unenforced)
	if os.Geteuid() != 0 {
		lacks = append(lacks, structs.Unenforced{What: "accounts", Why: "the client is not root, so it runs only the tasks of " + launch.Self()})
	}
	return lacks
}

// Probe says what a client that was started as this process was could not enforce.
// It finds out by starting a keeper, and leaves nothing behind.
func Probe(ctx context.Context) ([]structs.Unenforced, error) {
	folder, err := os.MkdirTemp("", "muster-probe-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	conn, err := keeper.Connect(ctx, keeper.Config{Folder: folder, Ephemeral: true})
	if err != nil {
		return nil, err
	}
	return unenforced(conn), conn.Close(nil)
}
