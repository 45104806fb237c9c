package processor

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/cluster"
)

// offsetCommits are the group's offsets that go into one transaction.
type offsetCommits []kmsg.TxnOffsetCommitRequestTopic

func (o *offsetCommits) add(topic cluster.Topic, partition int32, offset int64, mark string) {
	i := slices.IndexFunc(*o, func(t kmsg.TxnOffsetCommitRequestTopic) bool { return t.Topic == topic.Name })
	if i < 0 {
		i, *o = len(*o), append(*o, kmsg.TxnOffsetCommitRequestTopic{Topic: topic.Name, TopicID: topic.ID})
	}
	p := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	p.Partition, p.Offset, p.Metadata = partition, offset, &mark
	(*o)[i].Partitions = append((*o)[i].Partitions, p)
}

// offsetMark is the metadata of a committed offset. It shows that the offset has
// a position behind it, in which topic, and which instance committed it.
func offsetMark(positionTopic cluster.TopicID, instance string) string {
	return offsetMarkPrefix + positionTopic.String() + ":" + instance
}

const offsetMarkPrefix = "weir:"

// committer returns the instance in an offset's metadata, or "".
func committer(metadata string) string {
	if rest, ours := strings.CutPrefix(metadata, offsetMarkPrefix); ours {
		_, instance, _ := strings.Cut(rest, ":")
		return instance
	}
	return ""
}
