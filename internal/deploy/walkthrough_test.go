package deploy

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/rig"
)

func TestTheWalkThrough(t *testing.T) {
	t.Parallel()
	k := rig.Connect(t)
	k.Topic("orders", 3)
	k.Topic("totals", 3)
	page := strings.NewReplacer("walk-", k.App+"-", "=walk ", "="+k.App+" ", "127.0.0.1:9092", strings.Join(k.Brokers, ",")).Replace(read(t, root, "docs/walkthrough.md"))
	blocks := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks[block[1]] += block[2]
	}
	path := strings.Join([]string{filepath.Dir(binary(t)), filepath.Dir(tool(t, "kcat").Path), os.Getenv("PATH")}, ":")

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", blocks["sh"])
	shell.Dir, shell.Env, shell.WaitDelay = t.TempDir(), []string{"PATH=" + path}, time.Second
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	defer func() {
		if t.Failed() && shell.Process != nil {
			_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // the service may have ended
		}
	}()
	// The width of a column depends on the application's name.
	equal(t, "what it prints", strings.Fields(output(t, shell)), strings.Fields(blocks["text"]))
}
