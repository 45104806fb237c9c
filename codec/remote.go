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

// These mark an error that is no fault of the record's. The record or timer is not consumed,
// leaves no trace, and is never dead-lettered.
var (
	// ErrUnavailable may pass, so the task tries again later.
	ErrUnavailable = errors.New("a service that the codec needs is unavailable")
	// ErrMisconfigured needs a person, so the service stops. The error gives the remedy.
	ErrMisconfigured = errors.New("the codec cannot work as it is set up")
)

// RemoteOf returns c as a [Remote], or nil. A codec that wraps another says so with a
// method Remote() Remote.
func RemoteOf[T any](c Codec[T]) Remote {
	if wrapper, ok := c.(interface{ Remote() Remote }); ok {
		return wrapper.Remote()
	}
	remote, _ := c.(Remote)
	return remote
}
