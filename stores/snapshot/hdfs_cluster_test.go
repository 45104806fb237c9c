//go:build chaos

package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/rig"
)

func TestHDFSTarget(t *testing.T) {
	url := rig.StartHDFS(t)
	onlyVariables(t)
	namenodes := openTarget(t, url).(*hdfsTarget).options.Addresses
	active := namenodes[1]
	urlOf := func(address string) string { return strings.Replace(url, strings.Join(namenodes, ","), address, 1) }

	testContract(t, openTarget(t, url), 25)
	t.Run("outage", func(t *testing.T) { testOutage(t, active, urlOf) })

	t.Run("a namenode that hangs is passed over", func(t *testing.T) {
		hung := serveLoopback(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
		target := openTarget(t, urlOf(hung+","+active))
		target.(*hdfsTarget).options.NamenodeReadTimeout = time.Second
		rig.Eventually(t, "a listing", func() bool { return everyCall["List"](t.Context(), target) == nil })
	})

	t.Run("a datanode hangs", func(t *testing.T) {
		for _, name := range []string{"Open", "Put"} {
			hung, ctx, awaitHangUp := hungServer(t)
			target := openTarget(t, url)
			target.(*hdfsTarget).dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				if !slices.Contains(namenodes, address) {
					address = hung
				}
				return new(net.Dialer).DialContext(ctx, network, address)
			}
			if err := everyCall[name](ctx, target); !errors.Is(err, context.Canceled) {
				t.Errorf("%s gave %v", name, err)
			}
			awaitHangUp()
		}
	})

	// A second block this small would be written before the namenode knows of the first.
	t.Run("an object is a byte larger than a block", func(t *testing.T) {
		target, text := openTarget(t, url), randomText(1<<20+1)
		for range 10 {
			rig.Check(t, putText(t.Context(), target, "block/a", text))
		}
		wantText(t, target, "block/a", text)
	})

	t.Run("another user", func(t *testing.T) {
		for name, call := range everyCall {
			if err := call(t.Context(), openTarget(t, "hdfs://stranger@"+active+"/snapshots")); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s gave %v", name, err)
			}
		}
	})
}
