// Package publicnet connects to addresses that somebody outside has chosen. It
// keeps such a choice from reaching into the network that the gateway stands in.
package publicnet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// A Resolver looks up a host, as a *net.Resolver does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Dialer connects, as a *net.Dialer does.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// ErrNotPublic is the error of Dial for a host that it must not reach.
var ErrNotPublic = errors.New("the host has an address that is not public")

// Dial connects only if every address of the host is public. It dials the
// addresses that it checked, so a second DNS lookup cannot return a private
// one.
func Dial(ctx context.Context, names Resolver, network Dialer, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := names.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	if len(addresses) == 0 || slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !public(a) }) {
		return nil, ErrNotPublic
	}
	for _, a := range addresses {
		if conn, err = network.DialContext(ctx, "tcp", net.JoinHostPort(a.Unmap().String(), port)); err == nil {
			break
		}
	}
	return conn, err
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// specialUse lists ranges that netip counts as global but that are shared,
	// reserved, internal to a cloud, or tunnels to IPv4.
	specialUse = strings.Fields(`0.0.0.0/8 100.64.0.0/10 168.63.129.16/32 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15
		198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 2001::/23 2001:db8::/32 2002::/16 3fff::/20`)
)

func public(a netip.Addr) bool {
	a = a.Unmap()
	return a.IsGlobalUnicast() && !a.IsPrivate() && (a.Is4() || globalIPv6.Contains(a)) &&
		!slices.ContainsFunc(specialUse, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(a) })
}
