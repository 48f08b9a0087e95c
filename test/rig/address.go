package rig

import (
	"math/rand/v2"
	"net"
	"net/netip"
)

// FreeAddress returns a loopback address whose port is free, as are the next
// ones up to the given number of ports.
//
// The host is a random one in 127.0.0.0/8. Outgoing connections take their ports
// on 127.0.0.1, so none of them can take a server's port while it is down.
func FreeAddress(ports int) (netip.AddrPort, error) {
	octet := func() byte { return byte(1 + rand.N(254)) }
	host := netip.AddrFrom4([4]byte{127, octet(), octet(), octet()})
	for {
		first, err := probe(netip.AddrPortFrom(host, 0))
		if err != nil {
			return first, err
		}
		for i := 1; i < ports && err == nil; i++ {
			_, err = probe(netip.AddrPortFrom(host, first.Port()+uint16(i)))
		}
		if err == nil {
			return first, nil
		}
	}
}

func probe(address netip.AddrPort) (netip.AddrPort, error) {
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return address, err
	}
	return netip.AddrPortFrom(address.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port()), listener.Close()
}
