package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io"
)

// Calls to a file system take no context, and hang if it is a mount whose server is
// down. The functions here run them in a goroutine that is left behind when the
// context ends. Bytes cross by a pipe, so that it never holds the caller's reader or
// buffer.

// running limits those goroutines, since each that hangs holds a thread.
var running = make(chan struct{}, 64)

func spawn(ctx context.Context, do func()) error {
	select {
	case running <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	go func() {
		defer func() { <-running }()
		do()
	}()
	return nil
}

// detach returns what call does, unless ctx ends first.
func detach[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result, zero T
	if ctx.Err() != nil {
		return zero, ctx.Err()
	}
	done := make(chan error, 1)
	if err := spawn(ctx, func() {
		var err error
		result, err = call()
		done <- err
	}); err != nil {
		return zero, err
	}
	select {
	case err := <-done:
		if err != nil && ctx.Err() != nil {
			return zero, ctx.Err() // the likely cause
		}
		return result, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// detachErr is detach for a call with no result.
func detachErr(ctx context.Context, call func() error) error {
	_, err := detach(ctx, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// detachWrite gives write a reader that ends with io.EOF only after size bytes of data.
func detachWrite(ctx context.Context, data io.Reader, size int64, write func(io.Reader) error) error {
	r, w := io.Pipe()
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		n, err := io.CopyN(w, data, size)
		if err != nil {
			err = fmt.Errorf("reading the data, after %d of %d bytes: %w", n, size, err)
		}
		w.CloseWithError(err)
	}()
	err := detachErr(ctx, func() error { return write(r) })
	r.CloseWithError(err)
	<-fed
	return err
}

// detachRead opens an object, and returns a reader of it that ends with ctx.
func detachRead(ctx context.Context, open func() (io.ReadCloser, error)) (io.ReadCloser, error) {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	opened := make(chan error, 1)
	err := spawn(ctx, func() {
		object, err := open()
		if opened <- err; err != nil {
			return
		}
		defer stop()
		defer object.Close()
		_, err = io.Copy(w, object)
		w.CloseWithError(cmp.Or(ctx.Err(), err))
	})
	if err == nil {
		select {
		case err = <-opened:
		case <-ctx.Done():
		}
		err = cmp.Or(ctx.Err(), err)
	}
	if err != nil {
		stop()
		r.CloseWithError(err)
		return nil, err
	}
	return r, nil
}
