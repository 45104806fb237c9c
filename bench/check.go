package main

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A checker is the script of a job on orders. It demands exactly one right output for each input
// that has one, under the input's key, and in order within the key.
//
// IDs must rise within a key, so none repeats; then the right number of outputs means none is lost.
type checker struct {
	in      input
	model   model
	outputs int
	nextID  []int // by key: the lowest ID that may still come
	key     []byte
}

func orders(newModel func(input) model) func(input) script {
	return func(in input) script { return &checker{in: in, model: newModel(in), nextID: make([]int, in.keys)} }
}

func (c *checker) record(id int) *kgo.Record {
	e := c.in.event(id)
	key := e.appendKey(make([]byte, 0, 128+e.noteBytes))
	return &kgo.Record{Key: key, Value: c.in.appendValue(key[len(key):], e)}
}

func (c *checker) endBacklog(from, to int) (outputs int, clock []byte) {
	if c.model.clock != nil {
		clock = c.model.clock(to)
	}
	return c.answered(from, to), clock
}

func (c *checker) answered(from, to int) (n int) {
	for id := from; id < to; id++ {
		if c.model.answered == nil || c.model.answered(id) {
			n++
		}
	}
	return n
}

func (c *checker) add(r *kgo.Record) error {
	id, err := c.model.read(r.Value)
	if err != nil {
		return err
	}
	if id < 0 || c.answered(id, id+1) == 0 {
		return fmt.Errorf("no input has ID %d and an output", id)
	}
	e := c.in.event(id)
	if c.key = e.appendKey(c.key[:0]); !bytes.Equal(r.Key, c.key) {
		return fmt.Errorf("want key %s", c.key)
	}
	if id < c.nextID[e.key] {
		return fmt.Errorf("repeated or out of order: it follows ID %d", c.nextID[e.key]-1)
	}
	c.nextID[e.key] = id + 1
	c.outputs++
	return c.model.verify(e)
}

func (c *checker) finish(inputs int) error {
	if id := slices.Max(c.nextID) - 1; id >= inputs {
		return fmt.Errorf("wrong output: no input has ID %d", id)
	}
	if want := c.answered(0, inputs); c.outputs != want {
		return fmt.Errorf("lost output: %d records of %d", c.outputs, want)
	}
	return nil
}
