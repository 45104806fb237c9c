package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestAccentsAndLineEndings(t *testing.T) {
	const clean = `# café
source: {topic: in}
steps:
  - filter: >
      value.année > 2000 and
      value["prix unité"] != nil
  - aggregate:
      name: a
      fields:
        quantité: sum(value.qté)
  - map: |
      {"é": a.quantité,
       ville: value.城市}
sink: {topic: out}
`
	windows := strings.ReplaceAll(clean, "\n", " \t\r\n\r\n")
	saved := []string{clean, "\ufeff" + windows, strings.ReplaceAll(clean, "\n", "\r"), strings.TrimSpace(clean), "\n\n" + clean}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		utf16, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		saved = append(saved, utf16)
	}
	for _, yaml := range saved {
		newJob(t).expect(yaml, `{"année":2027,"prix unité":1,"qt\u00e9":2,"城市":"Zürich"}`, `{"é":2,"ville":"Zürich"}`)

		path := filepath.Join(t.TempDir(), "données.yaml")
		t.Setenv("WEIR_PIPELINE_FILE", path+" \r")
		if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := FromEnv(); err != nil {
			t.Error(err)
		}
	}
}

func TestWhatCannotBeReadSaysWhy(t *testing.T) {
	unmarked, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(withSteps(""))
	for yaml, want := range map[string]string{
		unmarked: "line 1: it is not UTF-8",
		withSteps("# pasted\u2028\n- filter: ! value.ok"):                     "starts with !",
		withSteps(strings.Repeat("  - map: value\n", 5000) + " - map: value"): "line 5004: did not find expected",
	} {
		if _, err := Compile("file", []byte(yaml)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80q gave %v", yaml, err)
		}
	}
}
