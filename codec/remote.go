package codec

import (
	"context"
	"errors"
)

// A Remote is a codec that depends on a service, such as a schema registry.
type Remote interface {
	// Check reports what would keep it from decoding or, if writes is set, from encoding. It
	// changes nothing.
	Check(ctx context.Context, writes bool) error
	// Detach makes it do without the service from now on. It need then decode only what it has
	// itself encoded or parsed.
	Detach()
}

// ErrUnavailable marks an error that is no fault of the record's, and will pass.
var ErrUnavailable = errors.New("a service that the codec needs is unavailable")

// RemoteOf returns c as a [Remote], or nil. A codec that wraps another says so with a
// method Remote() Remote.
func RemoteOf[T any](c Codec[T]) Remote {
	if wrapper, ok := c.(interface{ Remote() Remote }); ok {
		return wrapper.Remote()
	}
	remote, _ := c.(Remote)
	return remote
}
