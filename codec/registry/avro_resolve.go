package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// An avroPlan says how to read one of a writer's types as one of a reader's, by the rules of
// Avro's schema resolution.
type avroPlan struct {
	from, to *avroType
	// parts are an array's or a map's items, a record's fields, or a union's branches.
	parts []*avroPlan
	// labels has the JSON of each symbol, or of each field's name and its colon. It is "" for a
	// symbol that the reader cannot take, and for a field that it drops.
	labels []string
	// defaults has the fields that the writer lacks, each with a comma.
	defaults []byte
	// tag is a record's typeField with a comma, if it is read into a tagged union.
	tag string
	// err is set if the types do not match. In a union, that matters only to a value of that branch.
	err error
}

type avroResolver struct {
	plans map[[2]*avroType]*avroPlan
	// rescaled is set if a unit or a scale differs anywhere. Avro's rules let that pass, even in a
	// union, and would give another value.
	rescaled error
}

func (s *avroSchema) reading(writer schema) (toJSON, error) {
	r := avroResolver{plans: map[[2]*avroType]*avroPlan{}}
	plan := r.plan(writer.(*avroSchema).root, s.root)
	overhead := 16 + len(plan.defaults)
	for _, label := range plan.labels {
		overhead += len(label) + 8
	}
	overhead = min(overhead, 4096)
	return func(dst, data []byte) ([]byte, error) {
		return plan.toJSON(slices.Grow(dst, overhead+len(data)+len(data)/4), data)
	}, cmp.Or(plan.err, r.rescaled)
}

func (r *avroResolver) plan(from, to *avroType) *avroPlan {
	pair, tag := [2]*avroType{from, to}, ""
	if union := to; from.kind != avroUnion && union.kind == avroUnion {
		if to = bestBranch(from, union); union.tagged && to.kind == avroRecord {
			tag = fmt.Sprintf("%q:%q,", typeField, to.fullName)
		} else {
			pair[1] = to
		}
	}
	if p := r.plans[pair]; p != nil {
		return p
	}
	p := &avroPlan{from: from, to: to, tag: tag}
	r.plans[pair] = p
	switch {
	case from.kind == avroUnion:
		for _, branch := range from.branches {
			p.parts = append(p.parts, r.plan(branch, to))
		}
		if len(p.parts) > 0 && !slices.ContainsFunc(p.parts, func(part *avroPlan) bool { return part.err == nil }) {
			p.err = p.parts[0].err
		}
	case !same(from, to) && !promotes(from, to):
		p.err = fmt.Errorf("%s cannot be read as %s", from, to)
	case from.logical != "" && to.logical != "" && (from.logical != to.logical || from.scale != to.scale):
		p.err = fmt.Errorf("%s cannot be read as %s, whose unit or scale differs", from, to)
		r.rescaled = p.err
	case from.kind == avroArray || from.kind == avroMap:
		p.parts = []*avroPlan{r.plan(from.items, to.items)}
		p.err = p.parts[0].err
	case from.kind == avroEnum:
		for _, symbol := range from.symbols {
			if from != to && !slices.Contains(to.symbols, symbol) {
				symbol = to.fallback
			}
			if symbol != "" {
				symbol = strconv.Quote(symbol)
			}
			p.labels = append(p.labels, symbol)
		}
	case from.kind == avroRecord:
		p.err = r.fields(p)
	}
	return p
}

func (r *avroResolver) fields(p *avroPlan) (err error) {
	from := p.from.fields
	p.parts, p.labels = make([]*avroPlan, len(from)), make([]string, len(from))
	for _, field := range p.to.fields {
		label := strconv.Quote(field.name) + ":"
		i := slices.IndexFunc(from, func(f avroField) bool { return f.name == field.name })
		if i < 0 {
			i = slices.IndexFunc(from, func(f avroField) bool { return slices.Contains(field.aliases, f.name) })
		}
		switch {
		case i >= 0 && p.parts[i] != nil:
			err = fmt.Errorf("another field also reads %q", from[i].name)
		case i >= 0:
			p.parts[i], p.labels[i] = r.plan(from[i].typ, field.typ), label
			err = p.parts[i].err
		case field.fallback == nil:
			err = fmt.Errorf("record %s lacks it, and it has no default", p.from.name)
		default:
			p.defaults, err = r.plan(field.typ, field.typ).toJSON(append(p.defaults, label...), field.fallback)
			p.defaults = append(p.defaults, ',')
		}
		if err != nil {
			return inField(field.name, err)
		}
	}
	for i, field := range from {
		if p.parts[i] == nil {
			p.parts[i] = r.plan(field.typ, field.typ)
		}
	}
	return nil
}

// bestBranch returns the union itself if none will do.
func bestBranch(from, union *avroType) *avroType {
	// Two branches may have one name in different namespaces.
	exactly := func(from, to *avroType) bool { return same(from, to) && from.fullName == to.fullName }
	for _, matches := range []func(from, to *avroType) bool{exactly, same, promotes} {
		for _, branch := range union.branches {
			if matches(from, branch) {
				return branch
			}
		}
	}
	return union
}

func same(from, to *avroType) bool {
	return from.kind == to.kind && from.size == to.size && (from.name == to.name || slices.Contains(to.aliases, from.name))
}

func promotes(from, to *avroType) bool {
	return from.kind >= avroInt && from.kind < to.kind && to.kind <= avroDouble ||
		from.kind == avroString && to.kind == avroBytes && to.logical != "decimal" || // whose bytes are not its digits
		from.kind == avroBytes && to.kind == avroString && from.logical != "decimal"
}

func inField(name string, err error) error {
	if err == errTooDeep || err == errTooMuch { //nolint:errorlint // these are never wrapped, or their paths would be huge
		return err
	}
	return fmt.Errorf("field %q: %w", name, err)
}
