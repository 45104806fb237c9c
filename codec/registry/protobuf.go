package registry

import (
	"errors"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Protobuf returns a codec for a generated message type, as in Protobuf[*pb.Order]. The type is
// its own schema for reading. A sink's s.Text, if it has one, is the .proto file.
func Protobuf[M proto.Message](client *Client, s Schema) *Codec[M] {
	var zero M
	typ := zero.ProtoReflect().Type()
	s.Message = string(typ.Descriptor().FullName())
	own := &protoSchema{file: typ.Descriptor().ParentFile(), message: typ.Descriptor(), named: true, types: protoregistry.GlobalTypes}
	return newCodec(client, FormatProtobuf, s, func(schema) (m mapping[M], _ error) {
		m.restore = func(data []byte, v *M) error {
			*v = typ.New().Interface().(M)
			return proto.Unmarshal(data, *v) // the job may have stored one that is deeper than a record can be
		}
		m.keep = func(dst []byte, v *M) ([]byte, error) {
			if !(*v).ProtoReflect().IsValid() {
				return dst, errors.New("the message is nil; to write tombstones, wrap the codec in codec.Nullable")
			}
			return protoMarshal.MarshalAppend(dst, *v)
		}
		m.show = func(dst []byte, v *M) ([]byte, error) { return own.appendMessage(dst, (*v).ProtoReflect()) }
		m.parse = func(data []byte, v *M) error {
			*v = typ.New().Interface().(M)
			return own.parseJSON(borrow(data), *v, false)
		}
		keep := m.keep
		m.decoder = func(writer schema) (decodeFunc[M], error) {
			choose, err := own.chooser(writer.(*protoSchema))
			return func(data []byte, v *M) error {
				_, data, err := choose(data)
				if err != nil {
					return err
				}
				*v = typ.New().Interface().(M)
				return own.unmarshal(data, *v)
			}, err
		}
		m.encoder = func(target schema) (encodeFunc[M], error) {
			registered := target.(*protoSchema).message
			indexes := appendIndexes(nil, registered)
			return func(dst []byte, v *M) ([]byte, error) { return keep(append(dst, indexes...), v) },
				checkFields(own.message, registered, map[protoreflect.FullName]bool{})
		}
		return m, nil
	})
}

// Equal messages must give equal bytes, since they may be keys.
var protoMarshal = proto.MarshalOptions{Deterministic: true}
