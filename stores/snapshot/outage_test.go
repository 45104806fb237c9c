package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/rig"
)

// serveLoopback handles each connection to the address that it returns.
func serveLoopback(t *testing.T, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, listener.Close()) })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// hungServer never answers. The context ends once it has been sent something, and the
// function waits for the client to hang up.
func hungServer(t *testing.T) (address string, ctx context.Context, awaitHangUp func()) {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	var gone atomic.Bool
	address = serveLoopback(t, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		cancel()
		_, _ = io.Copy(io.Discard, conn)
		gone.Store(true)
	})
	return address, ctx, func() { rig.Eventually(t, "the client to hang up", gone.Load) }
}

// testHang checks that no call outlasts its context when a server hangs.
func testHang(t *testing.T, urlOf func(address string) string) {
	for name, call := range everyCall {
		address, ctx, awaitHangUp := hungServer(t)
		if err := call(ctx, openTarget(t, urlOf(address))); !errors.Is(err, context.Canceled) {
			t.Errorf("%s gave %v", name, err)
		}
		awaitHangUp()
	}
}

// testOutage opens a target while its server is down, which then comes and goes.
func testOutage(t *testing.T, server string, urlOf func(address string) string) {
	var up atomic.Pointer[context.Context] // its end cuts every connection
	target := openTarget(t, urlOf(serveLoopback(t, func(client net.Conn) {
		ctx := up.Load()
		if ctx == nil {
			return
		}
		conn, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer conn.Close()
		go func() {
			_, _ = io.Copy(client, conn)
			client.Close()
		}()
		_, _ = io.Copy(conn, whileUp{client, *ctx})
	})))
	for range 2 {
		for name, call := range everyCall {
			if err := call(t.Context(), target); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("with the server down, %s gave %v", name, err)
			}
		}
		ctx, cut := context.WithCancel(t.Context())
		up.Store(&ctx)
		rig.Check(t, putText(ctx, target, "f/a", "a"))
		for _, call := range everyCall {
			rig.Check(t, call(ctx, target))
		}
		up.Store(nil)
		cut()
	}
}

// whileUp passes nothing on once its context has ended.
type whileUp struct {
	io.Reader
	ctx context.Context
}

func (r whileUp) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.ctx.Err() != nil {
		return 0, r.ctx.Err()
	}
	return n, err
}
