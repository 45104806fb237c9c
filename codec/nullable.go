package codec

// Nullable makes c accept and write null, as a nil pointer. Use it to read or
// write tombstones.
func Nullable[T any](c Codec[T]) NullCodec[*T] { return nullable[T]{c} }

type nullable[T any] struct{ inner Codec[T] }

func (n nullable[T]) Format() string       { return n.inner.Format() }
func (nullable[T]) IsNull(v **T) bool      { return *v == nil }
func (n nullable[T]) CheckLossless() error { return CheckLossless(n.inner) }

func (n nullable[T]) Fields() map[string]string { return FieldsOf(n.inner) }

func (n nullable[T]) Show(data []byte) ([]byte, error) { return Show(n.inner, data) }

func (n nullable[T]) Parse(text string) ([]byte, error) { return Parse(n.inner, text) }

func (n nullable[T]) Remote() Remote { return RemoteOf(n.inner) }

func (n nullable[T]) Encode(dst []byte, v **T) ([]byte, error) {
	if *v == nil {
		return dst, nil
	}
	return n.inner.Encode(dst, *v)
}

func (n nullable[T]) Decode(data []byte, v **T) error {
	if data == nil {
		return nil
	}
	*v = new(T)
	return n.inner.Decode(data, *v)
}
