package registry

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"
)

// A Format is a language of schemas.
type Format string

// The names are those of a pipeline, and are stored with state.
const (
	FormatAvro       Format = "avro"
	FormatProtobuf   Format = "protobuf"
	FormatJSONSchema Format = "json-schema"
)

var formats = map[Format]struct {
	kind  sr.SchemaType
	parse func(doc document, message string) (schema, error)
}{
	FormatAvro:       {sr.TypeAvro, parseAvro},
	FormatProtobuf:   {sr.TypeProtobuf, parseProtobuf},
	FormatJSONSchema: {sr.TypeJSON, parseJSONSchema},
}

func (f Format) parse(doc document, message string) (_ schema, err error) {
	// Schemas are other people's, and are parsed on a goroutine where a panic would end the process.
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("parsing it: %v", p)
		}
	}()
	return formats[f].parse(doc, message)
}

// A schema is one that has been parsed. It turns its encodings into JSON and back.
type schema interface {
	// reading returns the function that appends, as JSON in this schema's shape, what was written
	// with a schema of the same format.
	reading(writer schema) (toJSON, error)
	// fromJSON appends the encoding of valid JSON. A field that the schema lacks is a failure if
	// strict is set, and is otherwise left out.
	fromJSON(dst []byte, text string, strict bool) ([]byte, error)
}

type toJSON = func(dst, data []byte) ([]byte, error)

const (
	maxRecordBytes = 8 << 20
	maxJSONBytes   = 32 << 20
	maxSchemaBytes = 8 << 20
	maxReferences  = 200
	maxDepth       = 100
	// maxDigits bounds numbers of any size, whose cost grows faster than their length.
	maxDigits = 1000
)

var (
	errTooDeep = fmt.Errorf("it nests more than %d levels deep", maxDepth)
	errTooMuch = fmt.Errorf("it stands for too many values for its size, or for over %d MiB of JSON", maxJSONBytes>>20)
)

// stepsFor returns how many values so many bytes may stand for. Some take none.
func stepsFor(bytes int) int { return 1<<16 + 16*bytes }
