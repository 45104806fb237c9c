package registry

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

// The library parses schemas and serves Go types. Between Avro and JSON it would go through maps,
// so that is done here, from a tree of avroTypes.

type avroSchema struct {
	*avro.Schema
	root *avroType
	// hollow is set if a few bytes can stand for many values, and ambiguous if JSON does not always
	// tell which branch of a union a value is.
	hollow, ambiguous, hasMap bool
}

type avroKind byte

const (
	avroNull avroKind = iota
	avroBoolean
	avroInt
	avroLong
	avroFloat
	avroDouble
	avroString
	avroBytes
	avroFixed
	avroEnum
	avroArray
	avroMap
	avroRecord
	avroUnion
)

var avroKinds = []string{"null", "boolean", "int", "long", "float", "double", "string", "bytes", "fixed", "enum", "array", "map", "record", "union"}

type avroType struct {
	kind avroKind
	// name has no namespace, nor have the aliases. logical is "" unless it is valid.
	name, logical string
	fullName      string
	aliases       []string
	size, scale   int
	// limit is the least number that is too large for a decimal, without its point.
	limit    *big.Int
	symbols  []string
	fallback string // an enum's default symbol
	items    *avroType
	branches []*avroType
	fields   []avroField
	// empty is set if it takes no bytes.
	empty bool
	// tagged is set for a union with several branches that are objects in JSON. Each of its
	// records says which it is, or a withdrawal could pass for a deposit.
	tagged bool
}

// typeField holds the full name of a record in a tagged union. No field of Avro's can have its name.
const typeField = "@type"

type avroField struct {
	name    string
	aliases []string
	typ     *avroType
	// fallback is the encoding of its default, or nil.
	fallback []byte
}

func (t *avroType) String() string {
	if t.kind == avroUnion {
		return fmt.Sprint("one of ", t.branches)
	}
	return strings.Join(strings.Fields(avroKinds[t.kind]+" "+t.name+" "+t.logical), " ")
}

func parseAvro(doc document, _ string) (schema, error) {
	var known avro.SchemaCache
	names := avro.WithLaxNames(avro.JavaNaming)
	for _, r := range doc.references {
		if _, err := known.Parse(r.text, names); err != nil {
			return nil, fmt.Errorf("reference %q: %w", r.name, err)
		}
	}
	parsed, err := known.Parse(doc.text, names)
	if err != nil {
		return nil, err
	}
	b := avroBuilder{avroSchema: &avroSchema{Schema: parsed}, named: map[string]*avroType{}}
	b.root = b.build(parsed.Root(), "")
	return b.avroSchema, b.err
}

type avroBuilder struct {
	*avroSchema
	named map[string]*avroType
	err   error
}

func shortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

func (b *avroBuilder) build(n *avro.SchemaNode, namespace string) *avroType {
	kind := slices.Index(avroKinds, n.Type)
	if n.Type == "error" {
		kind = int(avroRecord)
	}
	if kind < 0 {
		for _, name := range []string{namespace + "." + n.Type, n.Type, "." + n.Type} {
			if t := b.named[name]; t != nil {
				return t
			}
		}
		b.err = fmt.Errorf("type %q is not defined", n.Type)
		return &avroType{}
	}
	t := &avroType{kind: avroKind(kind), size: n.Size, scale: n.Scale, symbols: n.Symbols, fallback: n.EnumDefault}
	if n.OkLogicalType() {
		t.logical = n.LogicalType
	}
	if t.logical == "decimal" {
		if t.limit = powerOfTen(min(n.Precision, maxDigits)); n.Precision > maxDigits {
			b.err = fmt.Errorf("a decimal may have %d digits at most", maxDigits)
		}
	}
	if t.kind == avroRecord || t.kind == avroEnum || t.kind == avroFixed {
		t.name, namespace = shortName(n.Name), n.Namespace
		if t.name != n.Name {
			namespace = strings.TrimSuffix(n.Name, "."+t.name)
		}
		b.named[namespace+"."+t.name], t.fullName = t, strings.TrimPrefix(namespace+"."+t.name, ".")
		for _, alias := range n.Aliases {
			t.aliases = append(t.aliases, shortName(alias))
		}
	}
	switch t.kind {
	case avroNull, avroFixed:
		t.empty = t.size == 0
	case avroArray:
		t.items = b.build(n.Items, namespace)
		b.hollow = b.hollow || t.items.empty
	case avroMap:
		t.items, b.hasMap = b.build(n.Values, namespace), true
	case avroUnion:
		for i := range n.Branches {
			branch := b.build(&n.Branches[i], namespace)
			alike := slices.ContainsFunc(t.branches, func(other *avroType) bool { return other.looksLike() == branch.looksLike() })
			b.ambiguous, t.tagged = b.ambiguous || alike, t.tagged || alike && branch.looksLike() == avroRecord
			t.branches = append(t.branches, branch)
		}
	case avroRecord:
		for i := range n.Fields {
			t.fields = append(t.fields, b.field(&n.Fields[i], namespace))
		}
		t.empty = !slices.ContainsFunc(t.fields, func(f avroField) bool { return !f.typ.empty })
		b.hollow = b.hollow || t.empty
	}
	return t
}

func (b *avroBuilder) field(f *avro.SchemaField, namespace string) avroField {
	field := avroField{name: f.Name, aliases: f.Aliases, typ: b.build(&f.Type, namespace)}
	switch {
	case !f.HasDefault:
	case f.Default == nil: // by far the most common, and worth no schema of its own
		field.fallback, _ = field.typ.encodeNull([]byte{})
	default:
		// The library fills in the default of a field that a map lacks.
		holder := avro.SchemaNode{Type: "record", Name: "weir.Default", Fields: []avro.SchemaField{*f}}
		alone, err := holder.Schema(avro.WithLaxNames(avro.JavaNaming))
		if err == nil {
			field.fallback, err = alone.AppendEncode([]byte{}, map[string]struct{}{})
		}
		if err != nil {
			b.err = fmt.Errorf("the default of field %q: %w", f.Name, err)
		}
	}
	return field
}

// looksLike returns a kind that stands for the type's sort of JSON.
func (t *avroType) looksLike() avroKind {
	switch {
	case t.logical == "date" || t.fraction() > 3:
		return avroString
	case t.logical == "decimal" || t.kind >= avroInt && t.kind <= avroDouble:
		return avroDouble
	case t.kind >= avroString && t.kind <= avroEnum:
		return avroString
	case t.kind == avroMap:
		return avroRecord
	}
	return t.kind
}

// fraction returns how many digits a timestamp has after its seconds, or 0 for another type.
func (t *avroType) fraction() int {
	switch t.logical {
	case "timestamp-millis":
		return 3
	case "timestamp-micros":
		return 6
	case "timestamp-nanos":
		return 9
	}
	return 0
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
