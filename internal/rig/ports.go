package rig

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// FreePorts returns n different ports that were free a moment ago. They are below those
// that the kernel hands out, so no connection takes one while its server is down.
func FreePorts(t testing.TB, n int) (ports []string) {
	t.Helper()
	Eventually(t, "free ports", func() bool {
		ports = nil
		for first := 12_000 + rand.IntN(20_000); len(ports) < n; {
			port := strconv.Itoa(first + len(ports))
			listener, err := net.Listen("tcp", net.JoinHostPort(loopback, port))
			if err != nil || listener.Close() != nil {
				return false
			}
			ports = append(ports, port)
		}
		return true
	})
	return ports
}
