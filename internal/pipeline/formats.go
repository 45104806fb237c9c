package pipeline

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/codec/registry"
	"github.com/weir/weir/internal/spelling"
)

// This file reads the settings that say how a topic's keys and values are encoded.

// keyPrefix turns a setting for values into the same for keys.
const keyPrefix = "key_"

var (
	schemaSettings  = []string{"schema", "schema_file", "subject", "message"}
	registryFormats = []string{string(registry.FormatAvro), string(registry.FormatProtobuf), string(registry.FormatJSONSchema)}
)

// withFormats adds those settings to a topic's others.
func withFormats(others ...string) []string {
	for _, prefix := range []string{"", keyPrefix} {
		others = append(others, prefix+"format")
		for _, name := range schemaSettings {
			others = append(others, prefix+name)
		}
	}
	return others
}

// formatOf returns "" for the default.
func formatOf(settings map[string]*yaml.Node, prefix string) string {
	if n := resolve(settings[prefix+"format"]); n != nil {
		return strings.ToLower(strings.TrimSpace(n.Value))
	}
	return ""
}

func hasRegistryKeys(settings map[string]*yaml.Node) bool {
	return slices.Contains(registryFormats, formatOf(settings, keyPrefix))
}

func (r *reader) valueCodec(settings map[string]*yaml.Node, topic string, sink bool) codec.Codec[message] {
	if c := r.registryCodec(settings, "", registry.Schema{Subject: topic + "-value", Sink: sink}, "json", "text", "raw"); c != nil {
		return registryValues{c}
	}
	switch formatOf(settings, "") {
	case "text":
		return textCodec{}
	case "raw":
		return rawCodec{}
	}
	return messageCodec{}
}

func (r *reader) keyCodec(settings map[string]*yaml.Node, topic string, sink bool) codec.Codec[string] {
	c := r.registryCodec(settings, keyPrefix, registry.Schema{Subject: topic + "-key", Sink: sink}, "text", "raw")
	switch {
	case c == nil:
		return keyCodec{}
	case sink:
		return sinkKeys{c}
	}
	return sourceKeys{c, r.keyShape(settings)}
}

// registryCodec returns nil if the format is one of the plain ones.
func (r *reader) registryCodec(settings map[string]*yaml.Node, prefix string, s registry.Schema, plain ...string) *registry.Codec[string] {
	n, format, known := settings[prefix+"format"], formatOf(settings, prefix), slices.Concat(plain, registryFormats)
	if _, ok := r.text(n, prefix+"format"); ok && !slices.Contains(known, format) {
		r.refuse(n, "there is no %sformat %q%s; the formats are %s", prefix, format, spelling.Hint(format, known), strings.Join(known, ", "))
		return nil
	}
	if !slices.Contains(registryFormats, format) {
		for _, name := range schemaSettings {
			if n := settings[prefix+name]; n != nil {
				r.refuse(n, "%s%s needs one of these as the %[1]sformat: %[3]s", prefix, name, strings.Join(registryFormats, ", "))
			}
		}
		return nil
	}
	if subject, ok := r.text(settings[prefix+"subject"], prefix+"subject"); ok {
		s.Subject = subject
	}
	s.Message, _ = r.text(settings[prefix+"message"], prefix+"message")
	text, at, err := schemaText(settings, prefix)
	if s.Text = text; s.Message != "" && (format != string(registry.FormatProtobuf) || !s.Sink && at == nil) {
		r.refuse(settings[prefix+"message"], "%smessage picks one from a protobuf schema, which for a source must be given here", prefix)
	}
	if r.registry == nil {
		r.registry = registry.FromEnv()
	}
	c := registry.Text(r.registry, registry.Format(format), s)
	if err == nil {
		err = c.Err()
	}
	if err != nil {
		r.refuse(at, "%v", err)
	}
	return c
}

var bareType = regexp.MustCompile(`^[a-z]+$`)

// schemaText returns a topic's own schema and the node that gives it, if it has one.
func schemaText(settings map[string]*yaml.Node, prefix string) (text string, at *yaml.Node, err error) {
	inline, file := resolve(settings[prefix+"schema"]), resolve(settings[prefix+"schema_file"])
	var data []byte
	switch at = inline; {
	case inline == nil && file == nil:
		return "", nil, nil
	case inline != nil && file != nil:
		return "", at, fmt.Errorf("%sschema and %[1]sschema_file: give only one", prefix)
	case file != nil:
		at = file
		data, err = readSchema(strings.TrimSpace(file.Value))
	case inline.Kind == yaml.ScalarNode:
		data = []byte(inline.Value)
	default:
		var tree any
		keepWords(inline, "")
		if err = inline.Decode(&tree); err == nil {
			data, err = json.Marshal(tree)
		}
	}
	switch text = strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")); {
	case err != nil:
		err = fmt.Errorf("%sschema: %w", prefix, err)
	case text == "":
		err = fmt.Errorf("%sschema is empty", prefix)
	case formatOf(settings, prefix) == string(registry.FormatAvro) && bareType.MatchString(text): // YAML has taken its quotes
		text = `"` + text + `"`
	}
	return text, at, err
}

// keepWords marks as strings what YAML would take for something else in a schema: the type null, a
// name that is a number, and a date. n is the value of the setting called under.
func keepWords(n *yaml.Node, under string) {
	// What is within a value is data, in which null is null.
	isData := slices.Contains([]string{"default", "const", "enum", "examples"}, under)
	switch n = resolve(n); n.Kind {
	case yaml.ScalarNode:
		if n.Tag == "!!timestamp" || n.Value == "null" && slices.Contains([]string{"", "type", "items", "values"}, under) {
			n.Tag = "!!str"
		}
	case yaml.SequenceNode:
		for _, item := range n.Content {
			keepWords(item, under)
		}
	case yaml.MappingNode:
		for entry := range slices.Chunk(n.Content, 2) {
			name := resolve(entry[0])
			if name.Kind == yaml.ScalarNode && name.Tag != "!!merge" {
				name.Tag = "!!str"
			}
			if !isData {
				under = name.Value
			}
			keepWords(entry[1], under)
		}
	}
}

// readSchema takes a path from the folder of the pipeline's own file, if it has one.
func readSchema(path string) ([]byte, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(strings.TrimSpace(os.Getenv("WEIR_PIPELINE_FILE"))), path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s takes more than %d MiB", path, maxBytes>>20)
	}
	return data, err
}

// keyShape names the form that a source's keys take. It is stored with state, so that a job whose
// keys have other fields cannot take that over.
func (r *reader) keyShape(settings map[string]*yaml.Node) string {
	text, _, _ := schemaText(settings, keyPrefix) // any mistake has been reported
	format := formatOf(settings, keyPrefix)
	if text == "" || format == string(registry.FormatJSONSchema) {
		return format + " key"
	}
	message, _ := r.text(settings["key_message"], "key_message")
	sum := sha256.Sum256([]byte(message + strings.Join(strings.Fields(text), "")))
	return fmt.Sprintf("%s key of schema %x", format, sum[:6])
}

// A key with no schema of the job's would gain a field whenever its producers' did, and so become
// another key. JSON Schema adds no defaults, so its keys are what their producers make them.
func isShapeless(shape string) bool {
	return shape == string(registry.FormatAvro)+" key" || shape == string(registry.FormatProtobuf)+" key"
}

const shapelessKeys = "state cannot go by keys whose fields may change with their producers' schema: give their topic a key_schema"

func (r *reader) requireKeySchema(table map[string]*yaml.Node) {
	if hasRegistryKeys(table) && isShapeless(r.keyShape(table)) {
		r.refuse(table["key_format"], shapelessKeys)
	}
}

// requireKeyShapes refuses a step with state whose keys are still a source's shapeless ones.
func (r *reader) requireKeyShapes(f flow, n *yaml.Node) flow {
	if slices.ContainsFunc(f.parts, func(p part) bool { return isShapeless(p.keyedBy) }) {
		r.refuse(n, shapelessKeys+", or use key_by first")
	}
	return f
}
