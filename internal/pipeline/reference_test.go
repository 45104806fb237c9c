package pipeline

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/expr-lang/expr/builtin"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

const repository = "../../"

func readFile(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func pipelineSchema(t *testing.T, fragment string) *jsonschema.Schema {
	schema, err := jsonschema.NewCompiler().Compile(repository + "docs/pipeline.schema.json#" + fragment)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	var parsed any
	if err := yaml.Unmarshal([]byte(text), &parsed); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(parsed)
}

// publishedPipelines returns those in the docs and the examples.
func publishedPipelines(t testing.TB) (pipelines []string) {
	quoted := regexp.MustCompile("(?s)```yaml\n((?:#[^\n]*\n)*source:.*?)```|WEIR_PIPELINE='(\nsource:.*?\n)'")
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/pipeline.yaml"} {
		paths, _ := filepath.Glob(repository + pattern)
		for _, path := range paths {
			text := readFile(t, path)
			if filepath.Ext(path) == ".yaml" {
				pipelines = append(pipelines, text)
			}
			for _, block := range quoted.FindAllStringSubmatch(text, -1) {
				pipelines = append(pipelines, block[1]+block[2])
			}
		}
	}
	if len(pipelines) < 5 {
		t.Fatalf("found only %d pipelines", len(pipelines))
	}
	return pipelines
}

func TestPublishedPipelinesCompileAndFitTheSchema(t *testing.T) {
	schema := pipelineSchema(t, "")
	for _, text := range publishedPipelines(t) {
		if _, err := compile(t, text).Groups("app"); err != nil {
			t.Errorf("%s\n%v", text, err)
		}
		if err := validate(t, schema, text); err != nil {
			t.Errorf("%s\n%v", text, err)
		}
	}
}

// The reader says what it takes when it is given something else.
func TestSchemaReaderAndReferenceHaveTheSameNames(t *testing.T) {
	places := map[string][]string{
		"": {"wrong: 1"}, "source": {"source: {wrong: 1}"}, "sink": {"sink: {wrong: 1}", "sink: {route: key, wrong: 1}"}, "step": {"steps: [wrong: 1]"},
	}
	for _, kind := range stepKinds() {
		if !slices.Contains([]string{"filter", "map", "key_by"}, kind) {
			places[kind] = []string{"steps: [" + kind + ": {wrong: 1}]"}
		}
	}
	reference, listed := readFile(t, repository+"docs/pipelines.md"), regexp.MustCompile(`"wrong".*; (?:it takes|the steps are) (.*)`)
	for place, probes := range places {
		taken := map[string]bool{}
		for _, probe := range probes {
			_, err := Compile("probe", []byte(probe))
			for _, name := range regexp.MustCompile(`, | and `).Split(listed.FindStringSubmatch(err.Error())[1], -1) {
				taken[name] = true
			}
		}
		var declared []string
		for s := pipelineSchema(t, strings.TrimSuffix("/$defs/"+place, "/$defs/")); s != nil; s = s.Ref {
			for name, property := range s.Properties {
				if declared = append(declared, name); property.Description == "" && (property.Ref == nil || property.Ref.Description == "") {
					t.Errorf("the schema does not describe %s of %q", name, place)
				}
				if !strings.Contains(reference, "`"+name+"`") && !strings.Contains(reference, "`"+name+":") {
					t.Errorf("the reference lacks %s of %q", name, place)
				}
			}
		}
		if slices.Sort(declared); !slices.Equal(declared, slices.Sorted(maps.Keys(taken))) {
			t.Errorf("for %q, the schema has %v and the reader %v", place, declared, taken)
		}
	}
	for _, name := range builtin.Names {
		if name != "now" && !strings.Contains(reference, "`"+name+"`") {
			t.Errorf("the reference lacks the function %s", name)
		}
	}
}

func TestSchemaAndReaderRefuseTheSame(t *testing.T) {
	schema := pipelineSchema(t, "")
	for _, text := range []string{
		"source: {topic: in}", "source: {topic: in, tme: value}\nsink: {topic: out}", "source: {topic: in}\nsink: {topic: out, route: key, topics: [a]}",
		"source: {topic: in}\nsink: {route: key}", "source: {topic: a b}\nsink: {topic: out}",
		withSteps("- filtr: true"), withSteps("- {filter: true, map: value}"), withSteps("- map: {a: 1}"), withSteps("- dedupe: {name: a-b}"),
		withSteps("- dedupe: {name: a, ttl: 60}"), withSteps("- dedupe: {name: a, ttl: 1M}"), withSteps("- aggregate: {name: a}"),
		withSteps("- table: {name: a, topic: b, out_of_order: 1s}"), withSteps("- lookup: {name: a, topic: b}"),
		withSteps("- window: {name: a, sliding: 1m, fields: {n: count()}}"), withSteps("- window: {name: a, tumbling: 1m, session: 1m, fields: {n: count()}}"),
	} {
		_, err := Compile("file", []byte(text))
		if invalid := validate(t, schema, text); err == nil || invalid == nil {
			t.Errorf("%s\nthe reader: %v\nthe schema: %v", text, err, invalid)
		}
	}
}

func TestTimesInTheReference(t *testing.T) {
	const newYear = "1767225600000"
	timed := func(source string) string {
		return fmt.Sprintf("source: {topic: in, time: '%s'}\nsteps: [map: time]\nsink: {topic: out}", source)
	}
	_, section, _ := strings.Cut(readFile(t, repository+"docs/pipelines.md"), "## Event times")
	section, _, _ = strings.Cut(section, "## ")
	usual, ambiguous, _ := strings.Cut(section, "| Cause |")
	// Each is tried as a string and, if it is one, as a number.
	values := func(example string) []string {
		all := []string{fmt.Sprintf(`{"ts":%q}`, example)}
		if n, err := strconv.ParseFloat(example, 64); err == nil && n > 1e9 {
			all = append(all, fmt.Sprintf(`{"ts":%s}`, example))
		}
		return all
	}
	for _, example := range regexp.MustCompile("`([^`]*(?:2026|1\\.?767)[^`]*)`").FindAllStringSubmatch(usual, -1) {
		for _, value := range values(example[1]) {
			newJob(t).expect(timed("value.ts"), value, newYear)
		}
	}
	rows := regexp.MustCompile("\\| `(.*)` \\| `(.*)` \\|").FindAllStringSubmatch(ambiguous, -1)
	for _, row := range rows {
		for _, value := range values(row[1]) {
			newJob(t).expect(timed("value.ts"), value, "error: write something like time: "+strings.Split(row[2], "(")[0]+"(value.ts")
			newJob(t).expect(timed(row[2]), value, newYear)
		}
	}
	if len(rows) < len(timeRemedies) {
		t.Errorf("found only %d causes", len(rows))
	}
}

func TestMistakesSuggestTheSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"sorce: {topic: in}":                                         "source",
		"source: {topic: in, outOfOrder: 1s}":                        "out_of_order",
		"source: {topic: in, murmur2: ture}":                         "true",
		withSteps("- keyBy: key"):                                    "key_by",
		withSteps("- map: Value.n"):                                  "value",
		withSteps("- map: value.n == null"):                          "nil",
		withSteps("- map: uper(key)"):                                "upper",
		withSteps("- map: tojson(key)"):                              "toJSON",
		aggregating("fields: {n: cuont()}"):                          "count",
		aggregating("fields: {n: average(value)}"):                   "avg",
		aggregating("fields: {total: count()}") + ".totl":            "total",
		aggregating("fields: {total: count()}, only_changed: Total"): "total",
	} {
		if _, err := Compile("file", []byte(text)); !strings.Contains(fmt.Sprint(err), "(did you mean "+want+"?)") {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}
