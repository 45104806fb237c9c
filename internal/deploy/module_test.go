//go:build deploy

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

// readmeBlock returns the README's first block of code that holds a phrase.
func readmeBlock(t *testing.T, phrase string) string {
	t.Helper()
	for i, part := range strings.Split(read(t, root, "README.md"), "```") {
		if _, code, _ := strings.Cut(part, "\n"); i%2 == 1 && strings.Contains(code, phrase) {
			return code
		}
	}
	t.Fatalf("the README has no code with %q", phrase)
	return ""
}

// Git gives the job the library as last committed, and not as it is in the working tree.
func TestJobInItsOwnModuleBuildsAsTheReadmeSays(t *testing.T) {
	t.Parallel()
	k, dir := rig.Connect(t), t.TempDir()
	prices, highs := k.Topic("prices", 1), k.Topic("highs", 1)
	write(t, filepath.Join(dir, "main.go"),
		strings.NewReplacer(`"prices"`, `"`+prices+`"`, `"highs"`, `"`+highs+`"`).Replace(readmeBlock(t, "package main")))

	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "CGO_") || strings.HasPrefix(variable, "GOFLAGS=") || strings.HasPrefix(variable, "MAKE")
	})
	env = append(env, "GIT_CONFIG_GLOBAL="+filepath.Join(t.TempDir(), "gitconfig"), "GIT_ALLOW_PROTOCOL=file")
	build := exec.Command("sh", "-ec", strings.ReplaceAll(readmeBlock(t, "go mod init"), "/path/to/weir", root))
	build.Dir, build.Env = dir, env
	output(t, build)
	packed, err := unpack(dir, t.TempDir(), env)
	rig.Check(t, err)
	checkSelfContained(t, packed)

	// The archive's binary carries on from the state that the plain one left.
	settings := []string{"WEIR_BROKERS=" + strings.Join(k.Brokers, ","), "WEIR_APP_ID=" + k.App, "WEIR_STATE_DIR=" + t.TempDir()}
	run := func(binary string, values ...string) {
		p := rig.Start(t, binary, settings...)
		for _, value := range values {
			k.Produce(&kgo.Record{Topic: prices, Key: []byte("tea"), Value: []byte(value)})
		}
		p.Await("the prices to be committed", func() bool { return k.Lag(prices) == 0 })
		p.Stop()
	}
	run(filepath.Join(dir, "highs"), "5", "3", "8")
	run(packed, "7", "9")
	var got []string
	for _, r := range k.Committed(highs) {
		got = append(got, string(r.Value))
	}
	equal(t, "the highs", got, []string{"5", "8", "9"})
}
