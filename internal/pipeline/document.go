package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/spelling"
)

// A document is a pipeline's YAML. Its methods read parts of it and collect the
// mistakes, each with its line. They pass over a nil node, which stands for a
// part whose absence has been reported.
type document struct {
	root     *yaml.Node
	lines    [][]rune
	mistakes []mistake
}

type mistake struct {
	line int
	text string
}

const quoteHint = "put the expression in single quotes"

// lineBreaks has all that the parser counts as one.
var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")

func parseDocument(data []byte) (*document, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	d := &document{}
	for line := range strings.SplitSeq(lineBreaks.Replace(string(data)), "\n") {
		// UTF-16 with no byte-order mark is mostly valid UTF-8, with zeros between the letters.
		if d.lines = append(d.lines, []rune(line)); !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, fmt.Errorf("line %d: it is not UTF-8: save the file in that encoding", len(d.lines))
		}
	}
	for {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF) && d.root == nil:
			return nil, errors.New("the pipeline is empty")
		case errors.Is(err, io.EOF):
			return d, nil
		case err != nil:
			return nil, d.locate(err)
		case next.Content[0].ShortTag() == "!!null":
		case d.root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document begins; a pipeline is one", next.Line)
		case roomAfter(&next, maxExpandedBytes) < 0:
			return nil, fmt.Errorf("with its aliases written out, a pipeline may have %d MiB and %d steps at most; an alias must not be inside its own anchor", maxExpandedBytes>>20, maxSteps)
		default:
			d.root = next.Content[0]
		}
	}
}

const maxExpandedBytes = 2 * maxBytes

// roomAfter returns what is left of room, or less than zero, once n has been written out.
func roomAfter(n *yaml.Node, room int) int {
	const punctuation = 8
	n = resolve(n)
	room -= len(n.Value) + punctuation
	for i := 0; i < len(n.Content) && room >= 0; i++ {
		room = roomAfter(n.Content[i], room)
	}
	return room
}

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)

// locate gives a syntax error its line. The parser names the line where the
// enclosing block began, or none, so this finds the first at which the text cut
// short fails in the same way.
func (d *document) locate(err error) error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	if parts == nil {
		return err
	}
	line, _ := strconv.Atoi(parts[1])
	line = max(line, 1)
	further := sort.Search(len(d.lines)+1-line, func(i int) bool {
		var text []byte
		for _, kept := range d.lines[:line+i] {
			text = append(append(text, string(kept)...), '\n')
		}
		err := yaml.Unmarshal(text, new(yaml.Node))
		return err != nil && strings.HasSuffix(err.Error(), parts[2])
	})
	if line+further <= len(d.lines) {
		line += further
	}
	return fmt.Errorf("line %d: %s (indent with spaces, in line with the others; if it has an expression, %s)", line, parts[2], quoteHint)
}

// commentHint explains an expression that YAML may have cut short.
func commentHint(n *yaml.Node) string {
	if n.LineComment == "" {
		return ""
	}
	return "; YAML takes the rest of the line from # for a comment, so if it is not one, " + quoteHint
}

func (d *document) refuse(n *yaml.Node, format string, args ...any) {
	d.mistakes = append(d.mistakes, mistake{n.Line, fmt.Sprintf(format, args...)})
}

// err returns the mistakes in the order of their lines.
func (d *document) err(origin string) error {
	slices.SortStableFunc(d.mistakes, func(a, b mistake) int { return a.line - b.line })
	var errs []error
	for _, m := range d.mistakes {
		errs = append(errs, fmt.Errorf("%s: line %d: %s", origin, m.line, m.text))
	}
	return errors.Join(errs...)
}

func resolve(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's entries in order.
func (d *document) pairs(n *yaml.Node, what string) []pair {
	if n = resolve(n); n == nil {
		return nil
	}
	if n.Kind != yaml.MappingNode || len(n.Content) == 0 {
		d.refuse(n, "%s must have entries of the form name: value", what)
		return nil
	}
	var pairs []pair
	seen := map[string]bool{}
	for entry := range slices.Chunk(n.Content, 2) {
		if seen[entry[0].Value] {
			d.refuse(entry[0], "%s has %q twice", what, entry[0].Value)
			continue
		}
		seen[entry[0].Value] = true
		pairs = append(pairs, pair{entry[0], entry[1]})
	}
	return pairs
}

// settings returns a mapping whose keys are fixed words, in any letter case.
func (d *document) settings(n *yaml.Node, what string, required []string, optional ...string) map[string]*yaml.Node {
	allowed := slices.Concat(required, optional)
	found := map[string]*yaml.Node{}
	pairs := d.pairs(n, what)
	for _, p := range pairs {
		switch key := strings.ToLower(p.key.Value); {
		case !slices.Contains(allowed, key):
			d.refuse(p.key, "%s has no setting %q%s; it takes %s", what, p.key.Value, spelling.Hint(key, allowed), strings.Join(allowed, ", "))
		case found[key] != nil:
			d.refuse(p.key, "%s has %q twice", what, key)
		default:
			found[key] = p.value
		}
	}
	for _, key := range required {
		if found[key] == nil && len(pairs) > 0 {
			d.refuse(n, "%s needs %q", what, key)
		}
	}
	return found
}

// flag reads a setting that is off unless it is given.
func (d *document) flag(n *yaml.Node, what string) (on bool) {
	text, ok := d.text(n, what)
	if ok && (&yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToLower(text)}).Decode(&on) != nil {
		d.refuse(n, "%s must be true or false%s", what, spelling.Hint(text, []string{"true", "false"}))
	}
	return on
}

// list returns a sequence's items. Anything else is a list of itself.
func list(n *yaml.Node) []*yaml.Node {
	switch n = resolve(n); {
	case n == nil || n.ShortTag() == "!!null":
		return nil
	case n.Kind == yaml.SequenceNode:
		return n.Content
	}
	return []*yaml.Node{n}
}

// text returns a scalar as it was written, and whether there is one.
func (d *document) text(n *yaml.Node, what string) (string, bool) {
	switch n = resolve(n); {
	case n == nil:
	case n.Kind != yaml.ScalarNode:
		d.refuse(n, "%s must be text, but YAML reads it as a mapping or a list; if it is an expression, %s", what, quoteHint)
	case d.tagged(n):
		d.refuse(n, "%s starts with !, which YAML takes for a tag and drops: write not, or %s", what, quoteHint)
	case strings.TrimSpace(n.Value) == "":
		d.refuse(n, "%s is empty", what)
	default:
		return strings.TrimSpace(n.Value), true
	}
	return "", false
}

var tag = regexp.MustCompile(`^(&\S+\s+)?!`)

// tagged looks at the text, because the parser keeps no trace of a lone "!", and
// would turn "! value.ok" into its opposite.
func (d *document) tagged(n *yaml.Node) bool {
	const mostSpaces = 200 // a whole pipeline may be on one line
	if n.Line > len(d.lines) {
		return false
	}
	line := d.lines[n.Line-1]
	line = line[min(n.Column-1, len(line)):]
	return tag.MatchString(string(line[:min(len(line), len(n.Anchor)+mostSpaces)]))
}
