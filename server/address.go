package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/server/consensus"
)

// DefaultPort is where a server listens unless it is told otherwise. Gossip takes
// the next.
const DefaultPort = 7400

// DefaultListen is reachable from this machine only.
const DefaultListen = "127.0.0.1:7400"

// pairAttempts is how often the kernel is asked for a port whose neighbour is free.
const pairAttempts = 50

// ports are a server's bound sockets.
type ports struct {
	listener *net.TCPListener
	gossip   *consensus.GossipPort // nil for a server in memory
}

func (p ports) address() *net.TCPAddr { return p.listener.Addr().(*net.TCPAddr) }

func (p ports) close() {
	p.listener.Close()
	if p.gossip != nil {
		p.gossip.Close()
	}
}

// ResolveListen parses a --listen value. Its port may be left out.
func ResolveListen(text string) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", withPort(cmp.Or(text, DefaultListen), DefaultPort))
	if err != nil {
		return nil, fmt.Errorf("--listen %s is not an address such as 10.0.0.1:7400: %w", text, err)
	}
	return address, nil
}

func withPort(address string, port int) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), strconv.Itoa(port))
}

// bind opens the ports. Given port 0, it prefers the one that it had before, where
// the other servers and the clients will look.
func bind(address net.TCPAddr, before int, gossips bool, logger *slog.Logger) (bound ports, err error) {
	tries := []int{address.Port}
	if address.Port == 0 {
		tries = append([]int{before}, make([]int, pairAttempts)...)
	}
	for _, address.Port = range tries {
		if bound.listener, err = net.ListenTCP("tcp", &address); err != nil {
			continue
		}
		if gossips {
			bound.gossip, err = consensus.BindGossip(bound.address(), logger)
		}
		if err == nil {
			return bound, nil
		}
		bound.close()
	}
	return ports{}, fmt.Errorf("cannot listen (choose another address with --listen): %w", err)
}

// advertise returns the address at which others reach a server.
func advertise(config Config, bound *net.TCPAddr) (string, error) {
	host := config.Advertise
	if host == "" && !bound.IP.IsUnspecified() {
		host, _, _ = net.SplitHostPort(withPort(cmp.Or(config.Listen, DefaultListen), 0))
	} else if host == "" {
		own := slices.DeleteFunc(ownIPs(), func(text string) bool {
			ip := net.ParseIP(text)
			return !ip.IsGlobalUnicast() || ip.To4() == nil
		})
		if len(own) > 1 {
			return "", fmt.Errorf("this machine has several addresses (%s): say with --advertise which one others reach it on", strings.Join(own, ", "))
		}
		host = append(own, "127.0.0.1")[0]
	}
	address := withPort(host, bound.Port)
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && (resolved.IP == nil || resolved.IP.IsUnspecified() || resolved.Port == 0) {
		err = errors.New("nobody can dial it")
	}
	if err != nil {
		return "", fmt.Errorf("--advertise %s is not an address such as 10.0.0.1:7400: %w", host, err)
	}
	return address, nil
}

// certifiedHosts lists the names and addresses that belong in a server's certificate.
func certifiedHosts(config Config, bound *net.TCPAddr, advertised string) []string {
	hosts := []string{hostOf(advertised), hostOf(withPort(config.Listen, 0)), bound.IP.String()}
	if bound.IP.IsUnspecified() {
		hosts = append(hosts, ownIPs()...)
	}
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return host == "" })
}

func ownIPs() []string {
	addresses, _ := net.InterfaceAddrs() // without them, there is still loopback
	var ips []string
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			ips = append(ips, network.IP.String())
		}
	}
	return ips
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// defaultName is the machine's, with the port if that is unusual, so that servers
// on one machine differ.
func defaultName(bound *net.TCPAddr) (string, error) {
	name, err := os.Hostname()
	if bound.Port != DefaultPort {
		name = fmt.Sprintf("%s-%d", name, bound.Port)
	}
	return name, err
}
