package consensus

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/raft"
	"github.com/hashicorp/serf/serf"

	"github.com/muster/muster/structs"
)

// seekInterval is how often a server looks for those that gossip has lost.
const seekInterval = time.Second

// GossipPort is the TCP and UDP port after a server's own.
type GossipPort struct{ transport *memberlist.NetTransport }

// BindGossip binds the port after the one that a server listens on.
func BindGossip(server *net.TCPAddr, logger *slog.Logger) (*GossipPort, error) {
	transport, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{
		BindAddrs: []string{server.IP.String()},
		BindPort:  server.Port + 1,
		Logger:    gossipLogger(logger),
	})
	if err != nil {
		return nil, fmt.Errorf("gossip takes the port after the server's own: %w", err)
	}
	return &GossipPort{transport}, nil
}

// Close frees a port that was not given to [Open].
func (p *GossipPort) Close() error { return p.transport.Shutdown() }

// gossipAddress returns where the server at address gossips.
func gossipAddress(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	if err != nil || host == "" || number < 1 || number >= math.MaxUint16 {
		return "", fmt.Errorf("%q is not a server's address, such as 10.0.0.1:7400", address)
	}
	return net.JoinHostPort(host, strconv.Itoa(number+1)), nil
}

// member is a server as gossip knows it. Its gossip name is its Raft id.
type member struct {
	name, address, version string
	alive                  bool
}

type gossip struct {
	serf *serf.Serf

	mu      sync.Mutex
	members map[raft.ServerID]member
}

func startGossip(config Config, changed func()) (*gossip, error) {
	g := &gossip{members: map[raft.ServerID]member{}}
	events := make(chan serf.Event, 64)
	settings, err := gossipSettings(config, events)
	if err == nil {
		g.serf, err = serf.Create(settings)
	}
	if err != nil {
		config.Gossip.Close()
		return nil, fmt.Errorf("starting gossip: %w", err)
	}
	go func() {
		for {
			select {
			case event := <-events:
				if news, ok := event.(serf.MemberEvent); ok {
					g.record(news, config)
					changed()
				}
			case <-g.serf.ShutdownCh():
				return
			}
		}
	}()
	return g, nil
}

func gossipSettings(config Config, events chan<- serf.Event) (*serf.Config, error) {
	address, err := gossipAddress(config.Address)
	if err != nil {
		return nil, err
	}
	advertised, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	list := memberlist.DefaultLANConfig()
	list.Transport = config.Gossip.transport
	list.AdvertiseAddr, list.AdvertisePort = advertised.IP.String(), advertised.Port
	list.SecretKey = config.Identity.Keys.Gossip
	// There are few servers, so they can afford to notice a death in a few seconds.
	list.ProbeInterval, list.ProbeTimeout = 500*time.Millisecond, 250*time.Millisecond
	list.SuspicionMult, list.SuspicionMaxTimeoutMult = 3, 2
	list.TCPTimeout = 3 * time.Second
	list.DeadNodeReclaimTime = time.Millisecond // a server may come back at another address
	list.Logger = gossipLogger(config.Logger)

	settings := serf.DefaultConfig()
	settings.MemberlistConfig = list
	settings.NodeName = config.Identity.ID
	settings.Tags = map[string]string{"name": config.Name, "address": config.Address, "version": structs.Version}
	settings.EventCh = events
	settings.EnableNameConflictResolution = false
	settings.DisableCoordinates = true
	settings.Logger = list.Logger
	return settings, nil
}

func (g *gossip) record(event serf.MemberEvent, config Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range event.Members {
		id := raft.ServerID(m.Name)
		if event.Type == serf.EventMemberReap {
			delete(g.members, id)
			continue
		}
		before, known := g.members[id]
		now := member{name: m.Tags["name"], address: m.Tags["address"], version: m.Tags["version"], alive: m.Status == serf.StatusAlive}
		g.members[id] = now
		switch {
		case before.alive && !now.alive:
			config.Logger.Warn("a server does not answer", "server", now.name, "address", now.address)
		case known && !before.alive && now.alive:
			config.Logger.Info("a server is back", "server", now.name, "address", now.address)
		}
	}
}

func (g *gossip) member(id raft.ServerID) (member, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m, known := g.members[id]
	return m, known
}

func (g *gossip) all() map[raft.ServerID]member {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.members)
}

// seek introduces this server to each one that should be there and is not. The log
// says who those are, so a restart depends on no server in particular.
func (n *Node) seek(ctx context.Context) {
	var warned time.Time
	var busy sync.Map // the addresses being tried, since a machine that is off takes long
	for ok := true; ok; ok = pause(ctx, seekInterval) {
		for _, address := range n.missing() {
			target, err := gossipAddress(address)
			if _, trying := busy.LoadOrStore(address, true); trying || err != nil {
				continue
			}
			warn := len(n.seats()) == 0 && time.Since(warned) > time.Minute
			if warn {
				warned = time.Now()
			}
			go func() {
				defer busy.Delete(address)
				if _, err := n.gossip.serf.Join([]string{target}, true); err != nil && warn && ctx.Err() == nil {
					n.config.Logger.Warn("cannot reach a server's gossip port, which must be open for TCP and UDP", "address", target)
				}
			}()
		}
	}
}

// missing lists the addresses at which gossip should know a live server, and does not.
func (n *Node) missing() []string {
	heard := n.gossip.all()
	var addresses []string
	for _, server := range n.seats() {
		if !heard[server.ID].alive {
			addresses = append(addresses, string(server.Address))
		}
	}
	if n.raft.Leader() == "" {
		addresses = append(addresses, n.config.Seeds...)
	}
	return slices.DeleteFunc(addresses, func(address string) bool { return address == n.config.Address })
}
