//go:build !linux

package front

import "net"

func refuseNewPeers(net.Listener) error { return nil }
