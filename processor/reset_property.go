package processor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// A property is the topics that an application owns.
//
// A name proves nothing: the state eu-totals of orders and the state totals of orders-eu have the
// same changelog, and a user may call a topic anything. So the search starts from the sources in
// the job and in the group's offsets, and follows their positions, which name topics by ID.
type property struct {
	*application
	offsets kadm.OffsetResponses
	// groups are the job's, by name. foreign are the topics that it reads or writes as its own.
	groups  map[string]*topology.Group
	foreign []string
	sources []string

	// seen has each topic that exists and could have been owned.
	owned, seen, snapshots []string
}

func findProperty(ctx context.Context, a *application, deadLetters bool) (p *property, err error) {
	p = &property{application: a, groups: map[string]*topology.Group{}}
	if p.offsets, err = cluster.GroupOffsets(ctx, a.client, a.AppID); err != nil {
		return nil, err
	}
	plain, _ := a.job.Groups(a.AppID) // the job has been checked
	rescaled, _ := a.job.Groups(a.AppID, inputsOf(plain...)...)
	for _, g := range slices.Concat(rescaled, plain) {
		p.groups[g.Name()], p.sources = g, append(p.sources, g.Name())
		for _, port := range g.Ports {
			p.foreign = append(p.foreign, port.Topic)
		}
	}
	p.sources = append(p.sources, slices.Sorted(maps.Keys(p.offsets))...)
	for i := 0; i < len(p.sources) && err == nil; i++ {
		if slices.Index(p.sources, p.sources[i]) == i {
			err = p.follow(ctx, p.sources[i])
		}
	}
	if err != nil {
		return nil, err
	}
	isLog := func(topic cluster.Topic) (bool, error) { return p.madeFor(ctx, topic, changelog.Check) }
	// The mark stays for as long as the dead letters do, or they could be replayed again.
	return p, cmp.Or(
		p.claim(ctx, planTopic(a.AppID), isLog),
		p.claim(ctx, deadLetterTopic(a.AppID), func(topic cluster.Topic) (_ bool, err error) {
			if deadLetters {
				deadLetters, err = p.hasOnlyDeadLetters(ctx, topic)
			}
			return deadLetters, err
		}),
		p.claim(ctx, replayedTopic(a.AppID), func(topic cluster.Topic) (bool, error) {
			if !deadLetters {
				return false, nil
			}
			return isLog(topic)
		}))
}

func (p *property) hasOnlyDeadLetters(ctx context.Context, topic cluster.Topic) (bool, error) {
	bounds, err := p.bounds(ctx, topic)
	for partition := 0; err == nil && partition < len(bounds); partition++ {
		err = p.read(ctx, topic, int32(partition), bounds[partition], func(records []*kgo.Record, _ int64) error {
			for _, record := range records {
				if _, err := task.ParseDeadLetter(record); err != nil {
					return errFound
				}
			}
			return nil
		})
	}
	if errors.Is(err, errFound) {
		return false, nil
	}
	return err == nil, err
}

// claim takes a topic for the application's, if it exists and proof says so.
func (p *property) claim(ctx context.Context, name string, proof func(cluster.Topic) (bool, error)) error {
	if topology.CheckTopicName(name) != nil || slices.Contains(p.foreign, name) || slices.Contains(p.owned, name) {
		return nil
	}
	topics, err := cluster.Describe(ctx, p.client, name)
	if len(topics) == 0 {
		return err
	}
	p.seen = append(p.seen, name)
	owned, err := proof(topics[name])
	if owned {
		p.owned = append(p.owned, name)
	}
	return err
}

// madeFor reports whether a topic has the settings that the service gives one of a kind.
func (p *property) madeFor(ctx context.Context, topic cluster.Topic, kind func(string, cluster.Settings) error) (bool, error) {
	all, err := cluster.ReadSettings(ctx, p.client, topic.Name)
	settings := all[topic.Name]
	return err == nil && kind(topic.Name, settings) == nil && settings.SetOnTopic("unclean.leader.election.enable"), err
}

// traces are the topics that the positions of one source's tasks have ever named.
type traces struct {
	// ids has each one's IDs. outlets and sources are the names of those that they write and read.
	ids              map[string][]string
	outlets, sources []string
	// ours and others are set by a position of that source, and by any other record.
	ours, others bool
}

func (p *property) readTraces(ctx context.Context, source string, topic cluster.Topic, t *traces) error {
	add := func(list []string, item string) []string {
		if slices.Contains(list, item) {
			return list
		}
		return append(list, item)
	}
	bounds, err := p.bounds(ctx, topic)
	for partition := 0; err == nil && partition < len(bounds); partition++ {
		err = p.read(ctx, topic, int32(partition), bounds[partition], func(records []*kgo.Record, _ int64) error {
			for _, record := range records {
				position, err := task.ParsePosition(record.Value)
				if err != nil || position.Sources[source] == nil {
					t.others = true
					continue
				}
				t.ours = true
				for name, state := range position.States {
					log := changelog.StateTopic(p.AppID, name)
					t.ids[log] = add(t.ids[log], state.TopicID)
				}
				for name, at := range position.Sources {
					if t.sources = add(t.sources, name); at.KeyFormat != "" {
						t.ids[name] = add(t.ids[name], at.TopicID)
					}
				}
				for _, name := range position.Outlets {
					t.outlets = add(t.outlets, name)
				}
			}
			return nil
		})
	}
	return err
}

// follow claims the topics of the tasks that are named by a source.
func (p *property) follow(ctx context.Context, source string) error {
	name, t := changelog.PositionTopic(p.AppID, source), traces{ids: map[string][]string{}}
	err := p.claim(ctx, name, func(topic cluster.Topic) (owned bool, err error) {
		if err := p.readTraces(ctx, source, topic, &t); err != nil {
			return false, err
		}
		if owned = t.ours || marks(p.offsets, source, topic.ID.String()); !owned && !t.others {
			owned, err = p.madeFor(ctx, topic, changelog.Check)
		}
		for partition := int32(0); owned && partition < topic.Partitions(); partition++ {
			p.snapshots = append(p.snapshots, snapshotPath(p.AppID, source, topic.ID, partition))
		}
		return owned, err
	})
	// With its positions lost, the job is all there is to go by.
	lost := !t.ours && marks(p.offsets, source, "")
	if err != nil || !lost && !slices.Contains(p.owned, name) {
		return err
	}
	var declared, dropped []string
	g := p.groups[source]
	if g != nil {
		declared, t.sources = slices.Concat(logsOf(p.AppID, g)[:len(g.States)], g.Outlets), append(t.sources, g.Sources...)
	}
	for _, state := range p.DropStates {
		dropped = append(dropped, changelog.StateTopic(p.AppID, state))
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(t.ids)), t.outlets, declared, dropped) {
		err := p.claim(ctx, name, func(topic cluster.Topic) (bool, error) {
			if slices.Contains(t.ids[name], topic.ID.String()) || slices.Contains(t.outlets, name) {
				return true, nil
			}
			kind := changelog.Check
			if g != nil && slices.Contains(g.Outlets, name) {
				kind = checkRekeyTopic
			}
			if !slices.Contains(declared, name) && !slices.Contains(dropped, name) {
				return false, nil
			}
			if made, err := p.madeFor(ctx, topic, kind); !made {
				return false, err
			}
			if taken, err := p.isAnothers(ctx, topic); taken || err != nil {
				return false, err
			}
			if lost || slices.Contains(dropped, name) {
				return true, nil
			}
			// If it is empty, the service made it and has yet to commit.
			used, err := p.hasRecords(ctx, topic, topic.All()...)
			return !used && err == nil, err
		})
		if err != nil {
			return err
		}
	}
	p.sources = append(p.sources, t.outlets...)
	for _, source := range append(t.sources, source) {
		if err := p.claim(ctx, replayTopic(p.AppID, source), func(topic cluster.Topic) (bool, error) { return p.madeFor(ctx, topic, checkRekeyTopic) }); err != nil {
			return err
		}
	}
	return nil
}

// isAnothers reports whether another application's position has a topic for its changelog.
func (p *property) isAnothers(ctx context.Context, log cluster.Topic) (bool, error) {
	all, err := p.admin.ListTopics(ctx)
	if err != nil {
		return false, fmt.Errorf("listing the topics: %w", err)
	}
	// Two IDs can give the same name only if they begin with the same word.
	word, _, _ := strings.Cut(p.AppID, "-")
	for _, name := range all.Names() {
		if !strings.HasPrefix(name, word+"-") || !strings.HasSuffix(name, "-position") || slices.Contains(p.owned, name) {
			continue
		}
		_, values, err := p.lastValues(ctx, name)
		if err != nil {
			return false, fmt.Errorf("finding out whose topic %q is: %w", log.Name, err)
		}
		for _, value := range values {
			position, _ := task.ParsePosition(value) // what is not a position names no state
			for state, at := range position.States {
				if at != nil && at.TopicID == log.ID.String() && changelog.StateTopic(p.AppID, state) != log.Name {
					return true, nil
				}
			}
		}
	}
	return false, nil
}

func snapshotPath(app, source string, positions cluster.TopicID, partition int32) string {
	return fmt.Sprintf("%s/%s-%s/%d", app, source, positions, partition)
}
