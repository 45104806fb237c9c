// Package stores holds a task's state: the typed handles that jobs declare, and
// the write-back cache that stands between them and a backend.
//
// A job needs only [NewValue]. [Store] and [Backend] serve the code that runs
// jobs.
package stores

import (
	"errors"
	"iter"
)

// A Backend keeps the committed state of one task. One goroutine uses it at a
// time, and every slice that passes in either direction is only lent.
type Backend interface {
	// Get calls found for each key that has a value. The keys are in ascending
	// order.
	Get(keys [][]byte, found func(i int, value []byte)) error
	// Write applies all the changes or, even after a crash, none. There is at
	// least one, their keys strictly ascend, and a nil value deletes.
	Write(changes iter.Seq2[[]byte, []byte]) error
	// Close releases the backend. It is not used afterwards.
	Close()
}

// ErrDamaged marks a backend's error as one that a rebuild from the changelog
// will cure.
var ErrDamaged = errors.New("the local copy is damaged")
