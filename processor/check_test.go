package processor

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

// A readOnlyRemote is a codec whose service would refuse a write.
type readOnlyRemote struct{ codec.Codec[string] }

func (readOnlyRemote) Detach() {}

func (readOnlyRemote) Check(_ context.Context, writes bool) error {
	if writes {
		return errors.New("no schema")
	}
	return nil
}

func TestCheckAsksEachRemoteCodec(t *testing.T) {
	job, remote := topology.New("app"), readOnlyRemote{codec.String}
	topology.Source(job, topology.NewTopic[string, string]("in", remote, codec.String)).Sink(topology.NewTopic[string, string]("out", codec.String, remote))
	groups, err := job.Groups("app")
	c := checkup{application: &application{invocation: &invocation{Config: &Config{}}}}
	c.checkCodecs(t.Context(), groups)
	if want := []finding{{"keys of in", true, "their codec has what it needs"}, {"values of out", false, "no schema"}}; err != nil || !slices.Equal(c.findings, want) {
		t.Errorf("got %v, %v", c.findings, err)
	}
}
