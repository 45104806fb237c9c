package registry

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

type protoSchema struct {
	file protoreflect.FileDescriptor
	// message is the one to write, and to read into. named is set unless it is merely the first.
	message protoreflect.MessageDescriptor
	named   bool
	types   protoTypes
}

type protoTypes interface {
	protoregistry.MessageTypeResolver
	protoregistry.ExtensionTypeResolver
}

func parseProtobuf(doc document, message string) (schema, error) {
	const root = "(schema)"
	sources := append([]reference{{root, doc.text}}, doc.references...)
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		i := slices.IndexFunc(sources, func(r reference) bool { return r.name == path })
		if i < 0 {
			return builtInFile(path)
		}
		// Some clients register a descriptor in place of its source.
		descriptor := new(descriptorpb.FileDescriptorProto)
		if data, err := base64.StdEncoding.DecodeString(sources[i].text); err == nil && proto.Unmarshal(data, descriptor) == nil {
			descriptor.Name = &path
			addJSONNames(descriptor.GetMessageType())
			return protocompile.SearchResult{Proto: descriptor}, nil
		}
		return protocompile.SearchResult{Source: strings.NewReader(sources[i].text)}, nil
	}))}
	files, err := compiler.Compile(context.Background(), root)
	if err != nil {
		return nil, err
	}
	s := &protoSchema{file: files[0], named: message != "", types: linker.ResolverFromFile(files[0])}
	for _, m := range messagesIn(s.file.Messages()) {
		if name := string(m.FullName()); message == "" || name == message || name == string(s.file.Package())+"."+message {
			s.message = m
			return s, nil
		}
	}
	return nil, fmt.Errorf("it has no message %s", message)
}

var underscored = regexp.MustCompile(`_+[a-z]?`)

// addJSONNames gives fields the names that protoc leaves out of Python's descriptors. The compiler
// would take them all for "", and so for duplicates.
func addJSONNames(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		for _, field := range message.GetField() {
			if field.JsonName == nil {
				field.JsonName = new(underscored.ReplaceAllStringFunc(field.GetName(), func(s string) string {
					return strings.ToUpper(strings.TrimLeft(s, "_"))
				}))
			}
		}
		addJSONNames(message.GetNestedType())
	}
}

// messagesIn returns each message before those that are declared in it.
func messagesIn(messages protoreflect.MessageDescriptors) (all []protoreflect.MessageDescriptor) {
	for i := range messages.Len() {
		all = append(append(all, messages.Get(i)), messagesIn(messages.Get(i).Messages())...)
	}
	return all
}

// After its ID, a record says which of the file's messages it is: a count, and then an index for
// each level of nesting. A count of zero stands for the first message.

func appendIndexes(dst []byte, message protoreflect.MessageDescriptor) []byte {
	if _, top := message.Parent().(protoreflect.FileDescriptor); top && message.Index() == 0 {
		return append(dst, 0)
	}
	var path []int
	for d := protoreflect.Descriptor(message); d.Parent() != nil; d = d.Parent() {
		path = append(path, d.Index())
	}
	dst = binary.AppendVarint(dst, int64(len(path)))
	for _, index := range slices.Backward(path) {
		dst = binary.AppendVarint(dst, int64(index))
	}
	return dst
}

var errIndexes = errors.New("it does not say which of its schema's messages it is")

func (s *protoSchema) cutIndexes(data []byte) (message protoreflect.MessageDescriptor, rest []byte, _ error) {
	count, n := binary.Varint(data)
	if n <= 0 || count < 0 {
		return nil, nil, errIndexes
	}
	within := s.file.Messages()
	for message, rest = within.Get(0), data[n:]; count > 0; count-- {
		index, n := binary.Varint(rest)
		if n <= 0 || index < 0 || index >= int64(within.Len()) {
			return nil, nil, errIndexes
		}
		message, rest = within.Get(int(index)), rest[n:]
		within = message.Messages()
	}
	return message, rest, nil
}

// chooser returns the function that cuts the indexes from a writer's record, and says which message
// to read the rest as. Almost any bytes pass for any message, so a reader's must have the same name.
func (s *protoSchema) chooser(writer *protoSchema) (func([]byte) (protoreflect.MessageDescriptor, []byte, error), error) {
	if s == writer && !s.named {
		return writer.cutIndexes, nil
	}
	all := messagesIn(writer.file.Messages())
	i := slices.IndexFunc(all, func(m protoreflect.MessageDescriptor) bool { return m.FullName() == s.message.FullName() })
	if i < 0 {
		return nil, fmt.Errorf("it has no message %s", s.message.FullName())
	}
	return func(data []byte) (protoreflect.MessageDescriptor, []byte, error) {
		written, rest, err := writer.cutIndexes(data)
		if err == nil && written != all[i] {
			err = fmt.Errorf("it is a %s, not a %s", written.FullName(), s.message.FullName())
		}
		return s.message, rest, err
	}, checkFields(all[i], s.message, map[protoreflect.FullName]bool{})
}

// widenings has the changes of a field's type that keep its values.
var widenings = [][2]protoreflect.Kind{
	{protoreflect.Int32Kind, protoreflect.Int64Kind}, {protoreflect.Uint32Kind, protoreflect.Uint64Kind},
	{protoreflect.Uint32Kind, protoreflect.Int64Kind}, {protoreflect.Sint32Kind, protoreflect.Sint64Kind},
	{protoreflect.EnumKind, protoreflect.Int32Kind}, {protoreflect.Int32Kind, protoreflect.EnumKind},
	{protoreflect.StringKind, protoreflect.BytesKind}, {protoreflect.BytesKind, protoreflect.StringKind},
}

// checkFields fails for a field that the reader would, without a word, skip or cut short.
func checkFields(writer, reader protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) error {
	pair := writer.FullName() + " " + reader.FullName()
	if seen[pair] {
		return nil
	}
	seen[pair] = true
	for i := range reader.Fields().Len() {
		to := reader.Fields().Get(i)
		switch from := writer.Fields().ByNumber(to.Number()); {
		case from == nil:
		case from.Kind() != to.Kind() && !slices.Contains(widenings, [2]protoreflect.Kind{from.Kind(), to.Kind()}),
			from.Cardinality() == protoreflect.Repeated && to.Cardinality() != protoreflect.Repeated:
			return fmt.Errorf("field %s is written as %s %s, but read as %s %s", to.FullName(), from.Cardinality(), from.Kind(), to.Cardinality(), to.Kind())
		case to.Message() != nil:
			if err := checkFields(from.Message(), to.Message(), seen); err != nil {
				return err
			}
		}
	}
	return nil
}
