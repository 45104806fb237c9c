package rig

import (
	"os/exec"
	"os/user"
	"regexp"
	"testing"
)

var namenodes = regexp.MustCompile(`namenodes=(\S+)\n`)

// StartHDFS starts a cluster on 127.0.0.1, which is killed when the test ends, and
// returns the URL of a folder in it. The first of its two namenodes is on standby.
func StartHDFS(t testing.TB) (url string) {
	t.Helper()
	script := inRepository(t, "scripts/hdfs.sh")
	if out, err := exec.Command(script, "fetch").CombinedOutput(); err != nil {
		t.Fatalf("fetching Hadoop: %v\n%s", err, out)
	}
	superuser, err := user.Current()
	Check(t, err)
	cmd := exec.Command(script, "run", t.TempDir())
	_, err = cmd.StdinPipe() // so that it ends with this process, however that ends
	Check(t, err)
	cluster := start(t, cmd)
	var addresses []string
	cluster.Await("HDFS to start", func() bool {
		addresses = namenodes.FindStringSubmatch(cluster.Log())
		return addresses != nil
	})
	return "hdfs://" + superuser.Username + "@" + addresses[1] + "/snapshots"
}
