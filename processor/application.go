package processor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// An application is what a command can read of one, whether or not it is running.
type application struct {
	*invocation
	client *kgo.Client
	admin  *kadm.Client
	// running is set if its group had members when the command began.
	running bool
}

// openApp fails quickly if the brokers cannot be reached.
func openApp(ctx context.Context, call *invocation) (*application, error) {
	client, err := kgo.NewClient(clientOptions(call.Config)...)
	if err != nil {
		return nil, fmt.Errorf("WEIR_BROKERS: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Any other request would be tried again until the time was up.
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("no broker in WEIR_BROKERS can be reached: %w", err)
	}
	return &application{invocation: call, client: client, admin: kadm.NewClient(client)}, nil
}

// connect is openApp, and also finds out whether any instance is running.
func connect(ctx context.Context, call *invocation) (*application, error) {
	a, err := openApp(ctx, call)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, err := a.admin.DescribeGroups(ctx, a.AppID)
	if err != nil {
		a.client.Close()
		return nil, fmt.Errorf("describing group %q: %w", a.AppID, err)
	}
	a.running = len(described[a.AppID].Members) > 0
	return a, nil
}

// batchBytes is called when a topic is first written to.
func (a *application) batchBytes(topic string) int32 {
	settings, _ := within(context.Background(), func(ctx context.Context) (map[string]cluster.Settings, error) {
		return cluster.ReadSettings(ctx, a.client, topic)
	})
	if settings == nil {
		return 1 << 20
	}
	return int32(batchBytes(settings[topic]))
}

// describe fails unless the topic exists.
func (a *application) describe(ctx context.Context, name string) (cluster.Topic, error) {
	topics, err := cluster.Describe(ctx, a.client, name)
	if _, exists := topics[name]; err == nil && !exists {
		err = fmt.Errorf("topic %q does not exist", name)
	}
	return topics[name], err
}

// read passes the committed records of a partition to visit, a page at a time.
func (a *application) read(ctx context.Context, topic cluster.Topic, partition int32, within cluster.Bounds, visit func(records []*kgo.Record, next int64) error) error {
	reader := changelog.Reader{Client: a.client, Topic: topic, Partition: partition, MaxBytes: 1 << 20}
	return reader.Replay(ctx, within.Start, within.End, visit)
}

// lastNote reads what a command has left for the next, as JSON, in the last record of a topic. With no
// such record it is the zero T.
func lastNote[T any](ctx context.Context, a *application, topic string, version int) (note T, found bool, err error) {
	_, last, err := a.lastValues(ctx, topic)
	if err != nil || len(last) == 0 || last[0] == nil {
		return note, false, err
	}
	var header struct{ Version int }
	if json.Unmarshal(last[0], &header) != nil || header.Version != version || json.Unmarshal(last[0], &note) != nil {
		err = fmt.Errorf("topic %q is not in format version %d: use the release that wrote it, unless another program did", topic, version)
	}
	return note, true, err
}

// lastValues returns a topic, and the last value in each of its partitions or else nil.
// One that does not exist has no partitions.
func (a *application) lastValues(ctx context.Context, name string) (cluster.Topic, [][]byte, error) {
	topics, err := cluster.Describe(ctx, a.client, name)
	if err != nil {
		return cluster.Topic{}, nil, err
	}
	topic := topics[name]
	bounds, err := a.bounds(ctx, topic)
	values := make([][]byte, topic.Partitions())
	for p, b := range bounds {
		err = cmp.Or(err, a.read(ctx, topic, int32(p), b, func(records []*kgo.Record, _ int64) error {
			if len(records) > 0 {
				values[p] = bytes.Clone(records[len(records)-1].Value)
			}
			return nil
		}))
	}
	return topic, values, err
}

// bounds returns those of each partition. It waits for any that has just been made.
func (a *application) bounds(ctx context.Context, topic cluster.Topic) ([]cluster.Bounds, error) {
	for tries := 0; ; tries++ {
		found, err := cluster.ReadBounds(ctx, a.client, topic.All())
		if err != nil && tries < 12 && cluster.Sleep(ctx, backoff(tries)) {
			continue
		}
		bounds := make([]cluster.Bounds, len(found))
		for p, b := range found {
			bounds[p.Number] = b
		}
		return bounds, err
	}
}

var errFound = errors.New("found")

// hasRecords reports whether any of the partitions has a committed record.
func (a *application) hasRecords(ctx context.Context, topic cluster.Topic, partitions ...cluster.Partition) (bool, error) {
	bounds, err := a.bounds(ctx, topic)
	for _, p := range partitions {
		if err == nil {
			err = a.read(ctx, topic, p.Number, bounds[p.Number], func(records []*kgo.Record, _ int64) error {
				if len(records) > 0 {
					return errFound
				}
				return nil
			})
		}
	}
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// changelogOf returns a state's changelog and the bounds of one task's part, having checked
// that it is whole. They are empty for a state that is new to the task.
func (a *application) changelogOf(ctx context.Context, name string, partition int32, state *task.StatePosition) (topic cluster.Topic, _ cluster.Bounds, err error) {
	if state.TopicID == "" {
		return topic, cluster.Bounds{}, nil
	}
	log := changelog.StateTopic(a.AppID, name)
	topics, err := cluster.Describe(ctx, a.client, log)
	if err != nil {
		return topic, cluster.Bounds{}, err
	}
	if topic = topics[log]; topic.ID.String() != state.TopicID {
		return topic, cluster.Bounds{}, fmt.Errorf("the changelog %q was deleted, so state %q is lost", log, name)
	}
	all, err := a.bounds(ctx, topic)
	if err != nil {
		return topic, cluster.Bounds{}, err
	}
	b := all[partition]
	if b.End < state.End || b.Start > 0 && state.Floor == 0 {
		err = fmt.Errorf("the changelog %q starts at offset %d and ends at %d, so it has been truncated, and state %q is lost", log, b.Start, b.End, name)
	}
	return topic, b, err
}
