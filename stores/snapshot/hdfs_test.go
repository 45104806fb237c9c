package snapshot

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

// hadoopSettings writes each name=value to a folder, and returns the variable that names it.
func hadoopSettings(t *testing.T, settings ...string) string {
	dir, xml := t.TempDir(), []byte("<configuration><property><name>unused</name></property>")
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		xml = fmt.Appendf(xml, "<property><name>%s</name><value>%s</value></property>", name, value)
	}
	rig.Check(t, os.WriteFile(filepath.Join(dir, "core-site.xml"), append(xml, "</configuration>"...), 0o600))
	return "HADOOP_CONF_DIR=" + dir
}

func TestHDFSNamenodeThatHangs(t *testing.T) {
	onlyVariables(t)
	testHang(t, func(address string) string { return "hdfs://weir@" + address + "/snapshots" })
}
