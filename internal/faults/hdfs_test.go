//go:build chaos

package faults

import (
	"testing"

	"github.com/weir/weir/internal/rig"
)

func TestALostDiskIsRestoredFromHDFS(t *testing.T) {
	newApp(t, stock, 2).losesItsDiskWithLittleToReplay("WEIR_SNAPSHOT_URL=" + rig.StartHDFS(t))
}
