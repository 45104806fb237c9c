package main

import (
	"bytes"
	"fmt"

	"github.com/bytedance/sonic"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A model finds the input that an output value answers, and fails if the value is wrong for it.
type model func(value []byte) (id int, err error)

// totalsModel is count and sum per key.
func totalsModel(in input, n int) model {
	type output struct {
		ID    int `json:"id"`
		Count int `json:"count"`
		Sum   int `json:"sum"`
	}
	want := make([]output, n)
	latest := make([]output, in.keys)
	for id := range want {
		e := in.event(id)
		want[id] = output{id, latest[e.key].Count + 1, latest[e.key].Sum + e.n}
		latest[e.key] = want[id]
	}

	strict := sonic.Config{DisallowUnknownFields: true, CaseSensitive: true}.Froze()
	return func(value []byte) (int, error) {
		// No right output is negative, so a missing field shows.
		got := output{-1, -1, -1}
		if err := strict.Unmarshal(value, &got); err != nil {
			return 0, err
		}
		if got.ID < 0 || got.ID >= n {
			return 0, fmt.Errorf("no input has ID %d", got.ID)
		}
		if got != want[got.ID] {
			return 0, fmt.Errorf("want %+v", want[got.ID])
		}
		return got.ID, nil
	}
}

// copyModel is the input unchanged.
func copyModel(in input, n int) model {
	var want []byte
	return func(value []byte) (int, error) {
		var got struct {
			ID int `json:"id"`
		}
		if err := sonic.Unmarshal(value, &got); err != nil {
			return 0, err
		}
		if got.ID < 0 || got.ID >= n {
			return 0, fmt.Errorf("no input has ID %d", got.ID)
		}
		if want = in.event(got.ID).appendValue(want[:0]); !bytes.Equal(value, want) {
			return 0, fmt.Errorf("want %s", want)
		}
		return got.ID, nil
	}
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
	inputs      int
	outputs     int
	nextID      []int // by key: the lowest ID that may still come
	key         []byte
}

func newChecker(in input, inputs, partitions int, m model) *checker {
	return &checker{
		in:          in,
		model:       m,
		partitions:  partitions,
		partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""),
		inputs:      inputs,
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
	id, err := c.model(r.Value)
	if err != nil {
		return err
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
	return nil
}

// finish is called after the last output.
func (c *checker) finish() error {
	if c.outputs != c.inputs {
		return fmt.Errorf("lost output: %d records for %d inputs", c.outputs, c.inputs)
	}
	return nil
}
