package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

// bugs are changes to the service's source that the run must notice.
var bugs = map[string]struct{ file, right, wrong string }{
	// The coordinator takes offsets from anyone who claims to be no member.
	"fence": {"producer.go", "= fence.member, &p.instance, fence.generation", `= "", nil, -1`},
	// The restore stops at an open transaction, short of what was committed after it.
	"target": {"catchup.go", "read := cluster.ReadBounds", "read := cluster.StableBounds"},
}

// sabotage returns the build flags that put the named bug, if any, into the service.
func sabotage(t *testing.T, name string) []string {
	if name == "" {
		return nil
	}
	bug, ok := bugs[name]
	if !ok {
		t.Fatalf("there is no bug %q", name)
	}
	original, err := filepath.Abs(filepath.Join("..", "..", "processor", bug.file))
	rig.Check(t, err)
	source, err := os.ReadFile(original)
	if rig.Check(t, err); strings.Count(string(source), bug.right) != 1 {
		t.Fatalf("%s no longer has %q once", bug.file, bug.right)
	}
	changed, overlay := filepath.Join(t.TempDir(), bug.file), filepath.Join(t.TempDir(), "overlay.json")
	text, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: changed}})
	rig.Check(t, err, os.WriteFile(overlay, text, 0o600), os.WriteFile(changed, []byte(strings.Replace(string(source), bug.right, bug.wrong, 1)), 0o600))
	return []string{"-overlay", overlay}
}

func TestTheBugsStillApply(t *testing.T) {
	for name := range bugs {
		sabotage(t, name)
	}
}
