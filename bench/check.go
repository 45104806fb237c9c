package main

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/bytedance/sonic"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A model knows what a job answers to each input. It is shown each key's outputs in order, and keeps
// nothing for each input, so a run may be of any length.
type model interface {
	// read finds the input that an output value answers.
	read(value []byte) (id int, err error)
	// verify fails if the value that was just read is wrong for its input.
	verify(e event) error
}

// totalsModel is count and sum per key.
type totalsModel struct {
	got    totalsOutput
	latest []struct{ count, sum int } // by key
}

type totalsOutput struct {
	ID    int `json:"id"`
	Count int `json:"count"`
	Sum   int `json:"sum"`
}

var strictJSON = sonic.Config{DisallowUnknownFields: true, CaseSensitive: true}.Froze()

func newTotalsModel(in input) model {
	return &totalsModel{latest: make([]struct{ count, sum int }, in.keys)}
}

func (m *totalsModel) read(value []byte) (int, error) {
	// No right output is negative, so a missing field shows.
	m.got = totalsOutput{-1, -1, -1}
	err := strictJSON.Unmarshal(value, &m.got)
	return m.got.ID, err
}

func (m *totalsModel) verify(e event) error {
	t := &m.latest[e.key]
	t.count++
	t.sum += e.n
	if want := (totalsOutput{e.id, t.count, t.sum}); m.got != want {
		return fmt.Errorf("want %+v, unless an earlier output is lost or out of order", want)
	}
	return nil
}

// copyModel is the input unchanged.
type copyModel struct{ got, want []byte }

func newCopyModel(input) model { return new(copyModel) }

func (m *copyModel) read(value []byte) (int, error) {
	var got struct {
		ID int `json:"id"`
	}
	m.got = value
	err := sonic.Unmarshal(value, &got)
	return got.ID, err
}

func (m *copyModel) verify(e event) error {
	if m.want = e.appendValue(m.want[:0]); !bytes.Equal(m.got, m.want) {
		return fmt.Errorf("want %s", m.want)
	}
	return nil
}

// A checker demands exactly one right output for each input, under the input's key, in that key's
// partition, and in order within the key.
//
// IDs must rise within a key, so none repeats; then as many outputs as inputs means none is lost.
type checker struct {
	in          input
	model       model
	partitions  int
	partitioner kgo.TopicPartitioner
	outputs     int
	nextID      []int // by key: the lowest ID that may still come
	key         []byte
}

func newChecker(in input, partitions int, m model) *checker {
	return &checker{
		in:          in,
		model:       m,
		partitions:  partitions,
		partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""),
		nextID:      make([]int, in.keys),
	}
}

// add takes the next output of some partition.
func (c *checker) add(r *kgo.Record) error {
	if err := c.check(r); err != nil {
		return fmt.Errorf("wrong output at partition %d, offset %d, key %s, value %s: %w",
			r.Partition, r.Offset, r.Key, r.Value, err)
	}
	c.outputs++
	return nil
}

func (c *checker) check(r *kgo.Record) error {
	id, err := c.model.read(r.Value)
	if err != nil {
		return err
	}
	if id < 0 {
		return fmt.Errorf("no input has ID %d", id)
	}
	e := c.in.event(id)
	if c.key = e.appendKey(c.key[:0]); !bytes.Equal(r.Key, c.key) {
		return fmt.Errorf("want key %s", c.key)
	}
	if want := c.partitioner.Partition(r, c.partitions); int(r.Partition) != want {
		return fmt.Errorf("want partition %d", want)
	}
	if id < c.nextID[e.key] {
		return fmt.Errorf("repeated or out of order: it follows ID %d", c.nextID[e.key]-1)
	}
	c.nextID[e.key] = id + 1
	return c.model.verify(e)
}

// finish is called after the last output.
func (c *checker) finish(inputs int) error {
	if id := slices.Max(c.nextID) - 1; id >= inputs {
		return fmt.Errorf("wrong output: no input has ID %d", id)
	}
	if c.outputs != inputs {
		return fmt.Errorf("lost output: %d records for %d inputs", c.outputs, inputs)
	}
	return nil
}
