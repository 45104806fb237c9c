package cluster

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A TopicID tells a topic from an earlier one of the same name.
type TopicID [16]byte

// String spells the ID as Kafka's tools do.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// A Topic is what the brokers say of a topic now.
type Topic struct {
	Name string
	ID   TopicID
	// Leaders has a broker's ID for each partition.
	Leaders []int32
}

// Partitions returns the number of partitions.
func (t Topic) Partitions() int32 { return int32(len(t.Leaders)) }

// Describe returns those of the named topics that exist.
func Describe(ctx context.Context, cl *kgo.Client, names ...string) (map[string]Topic, error) {
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, Errorf("asking the brokers for metadata: %w", err)
	}
	topics := map[string]Topic{}
	for _, t := range resp.Topics {
		err := kerr.ErrorForCode(t.ErrorCode)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			continue
		}
		if err != nil {
			return nil, Errorf("describing topic %q: %w", *t.Topic, NeedsACL(err, "Describe", *t.Topic))
		}
		leaders := make([]int32, len(t.Partitions))
		for _, p := range t.Partitions {
			leaders[p.Partition] = p.Leader
		}
		topics[*t.Topic] = Topic{*t.Topic, t.TopicID, leaders}
	}
	return topics, nil
}

// Settings are a topic's configuration, defaults included.
type Settings map[string]kadm.Config

// Text returns a setting, or "" if the broker has none of that name.
func (s Settings) Text(name string) string {
	config := s[name]
	return config.MaybeValue()
}

// Limit returns a numeric setting. One that is negative or missing is no limit.
func (s Settings) Limit(name string) int64 {
	n, err := strconv.ParseInt(s.Text(name), 10, 64)
	if err != nil || n < 0 {
		return math.MaxInt64
	}
	return n
}

// SetOnTopic reports whether someone chose the setting for this topic.
func (s Settings) SetOnTopic(name string) bool {
	return s[name].Source == kmsg.ConfigSourceDynamicTopicConfig
}

// ReadSettings returns the settings of each topic.
func ReadSettings(ctx context.Context, cl *kgo.Client, names ...string) (map[string]Settings, error) {
	resources, err := kadm.NewClient(cl).DescribeTopicConfigs(ctx, names...)
	if errors.Is(err, kerr.TopicAuthorizationFailed) && len(names) > 1 {
		// The client does not say which topic was denied.
		for _, name := range names {
			if _, err := ReadSettings(ctx, cl, name); err != nil {
				return nil, err
			}
		}
	}
	if err != nil {
		return nil, Errorf("reading the settings of topics %q: %w", names, NeedsACL(err, "DescribeConfigs", names...))
	}
	all := map[string]Settings{}
	for _, r := range resources {
		if r.Err != nil {
			return nil, Errorf("reading the settings of topic %q: %w", r.Name, NeedsACL(r.Err, "DescribeConfigs", r.Name))
		}
		all[r.Name] = Settings{}
		for _, config := range r.Configs {
			all[r.Name][config.Key] = config
		}
	}
	return all, nil
}

// Create makes a topic, unless another instance just has. For the partitions or
// the replicas, -1 is the broker's default.
func Create(ctx context.Context, cl *kgo.Client, name string, partitions int32, replicas int16, settings map[string]string) error {
	configs := map[string]*string{}
	for key, value := range settings {
		configs[key] = &value
	}
	resp, err := kadm.NewClient(cl).CreateTopic(ctx, partitions, replicas, configs, name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return Errorf("creating topic %q: %w", name, NeedsACL(err, "Create", name))
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return Errorf("creating topic %q: %w %s", name, err, resp.ErrMessage)
	}
	return nil
}

// Configure changes some of a topic's settings, all at once.
func Configure(ctx context.Context, cl *kgo.Client, name string, settings map[string]string) error {
	var changes []kadm.AlterConfig
	for key, value := range settings {
		changes = append(changes, kadm.AlterConfig{Name: key, Value: &value})
	}
	resp, err := kadm.NewClient(cl).AlterTopicConfigs(ctx, changes, name)
	for _, r := range resp {
		err = cmp.Or(err, r.Err)
	}
	if err != nil {
		return Errorf("setting %v on topic %q: %w", settings, name, NeedsACL(err, "AlterConfigs", name))
	}
	return nil
}

// Grow adds partitions to a topic, unless another instance just has.
func Grow(ctx context.Context, cl *kgo.Client, name string, partitions int32) error {
	resp, err := kadm.NewClient(cl).UpdatePartitions(ctx, int(partitions), name)
	if err = cmp.Or(err, resp.Error()); err != nil && !errors.Is(err, kerr.InvalidPartitions) {
		return Errorf("adding partitions to topic %q: %w", name, NeedsACL(err, "Alter", name))
	}
	return nil
}
