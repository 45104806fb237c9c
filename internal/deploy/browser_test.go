//go:build deploy

package deploy

import (
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

func chromium(t *testing.T, args ...string) string {
	t.Helper()
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(),
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	return output(t, exec.Command("chromium", append(flags, args...)...))
}

// go test -artifacts keeps the screenshot.
func TestTheStatusPageInABrowser(t *testing.T) {
	t.Parallel()
	m := newMaxima(t)
	m.pipeline = m.rename(`
source: {topic: readings}
steps:
  - key_by: value.site
  - aggregate: {name: totals, fields: {count: count()}}
sink: {topic: maxima}`)
	var instances []*rig.Process
	for _, id := range []string{"north", "south"} {
		instances = append(instances, rig.Start(t, binary(t), append(m.env(t), "WEIR_INSTANCE_ID="+id)...))
	}
	m.Produce(&kgo.Record{Topic: m.in, Key: []byte("private-key"), Value: []byte(`{"site": "private-site"}`)})
	for _, p := range instances {
		p.AwaitTasks(4)
	}
	url := instances[0].URL()
	rig.Eventually(t, "a healthy job that has committed", func() bool {
		_, body := get(t, url+"/status", "")
		return strings.Contains(body, `"healthy":true`) && len(m.Committed(m.out)) == 1
	})

	page := chromium(t, "--dump-dom", url)
	for text, want := range map[string]int{
		"Healthy.": 1, `<td class="running">`: 8, `<td>north</td><td class="running">`: 4, `<td>south</td><td class="running">`: 4,
		`<g class="topic">`: 3, `<g class="group">`: 2, "private": 0, "<script": 0, "src=": 0,
	} {
		equal(t, "how often the page has "+text, strings.Count(page, text), want)
	}

	path := filepath.Join(t.ArtifactDir(), "status.png")
	chromium(t, "--screenshot="+path, "--window-size=1280,800", url)
	screenshot, err := png.Decode(strings.NewReader(read(t, path)))
	rig.Check(t, err)
	// The border of a group of operators is all that has this colour.
	drawn := 0
	for i := range 1280 * 800 {
		if r, g, b, _ := screenshot.At(i%1280, i/1280).RGBA(); r>>8 == 0x3b && g>>8 == 0x82 && b>>8 == 0xc4 {
			drawn++
		}
	}
	if drawn < 500 {
		t.Errorf("only %d pixels of the topology's boxes are drawn", drawn)
	}
}
