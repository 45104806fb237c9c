package deploy

import (
	"debug/elf"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

func TestArchiveRunsFromAnyFolder(t *testing.T) {
	t.Parallel()
	checkSelfContained(t, binary(t))
	m := newMaxima(t)
	link := filepath.Join(t.TempDir(), "weir")
	output(t, exec.Command("ln", "-s", binary(t), link))
	p := rig.Start(t, link, m.env(t)...)
	p.AwaitTasks(4)
	m.check(t)
	p.Stop()
}

var (
	loaded = regexp.MustCompile(`(?m)^\t(lib\S+) => (.*)$`)
	glibc  = regexp.MustCompile(`^lib(c|m|dl|pthread|resolv|rt)\.so`)
)

// checkSelfContained expects a binary to take only glibc from outside its archive.
func checkSelfContained(t *testing.T, binary string) {
	t.Helper()
	ldd := exec.Command("ldd", binary)
	ldd.Env = []string{}
	libraries := output(t, ldd)
	if !strings.Contains(libraries, "librocksdb") {
		t.Fatalf("RocksDB is not among the libraries:\n%s", libraries)
	}
	home := filepath.Dir(filepath.Dir(binary))
	for _, pattern := range []string{"rocksdb-*/*", "github.com/twmb/franz-go/LICENSE"} {
		if found, _ := filepath.Glob(filepath.Join(home, "licences", pattern)); len(found) == 0 {
			t.Errorf("the archive has no licence %s", pattern)
		}
	}
	for _, library := range loaded.FindAllStringSubmatch(libraries, -1) {
		if glibc.MatchString(library[1]) == strings.HasPrefix(library[2], home) {
			t.Errorf("%s comes from %s", library[1], library[2])
		}
	}
	file, err := elf.Open(binary)
	rig.Check(t, err)
	defer func() { rig.Check(t, file.Close()) }()
	runPath, err := file.DynString(elf.DT_RUNPATH)
	rig.Check(t, err)
	rPath, err := file.DynString(elf.DT_RPATH)
	rig.Check(t, err)
	equal(t, "the search path", slices.Concat(runPath, rPath), []string{"$ORIGIN/../lib"})
}
