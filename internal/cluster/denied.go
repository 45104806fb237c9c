package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Refusal says that one side of a connection will not accept the other, and what to
// do about it. No retry will change it.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refusef returns a [Refusal].
func Refusef(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

type deniedError struct {
	text   string
	answer error
}

func (e deniedError) Error() string { return e.text }
func (e deniedError) Unwrap() error { return e.answer }

// NeedsACL names the ACL that is missing if err is a broker's denial of an operation on the
// topics, since the denial itself names neither. It returns any other error as it is.
func NeedsACL(err error, operation string, topics ...string) error {
	if !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return err
	}
	var names []string
	for _, topic := range topics {
		names = append(names, strconv.Quote(topic))
	}
	remedy := "grant it to the service's principal"
	switch operation {
	case "Describe":
		remedy = "grant the service's principal Read if the job reads the topic, and Write if the job writes to it; each includes Describe"
	case "DescribeConfigs":
		remedy += " or, for an internal topic, AlterConfigs, which includes it"
	}
	return deniedError{fmt.Sprintf("an ACL is missing: %s on topic %s: %s", operation, strings.Join(names, " or "), remedy), err}
}

// NeedsRead is [NeedsACL] for a commit of offsets, which takes Read on each of their topics.
// It asks which one is denied, and names them all if it cannot find out.
func NeedsRead(ctx context.Context, cl *kgo.Client, err error, offsets []kmsg.TxnOffsetCommitRequestTopic) error {
	if !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return err
	}
	var all []string
	req := kmsg.NewPtrMetadataRequest()
	req.IncludeTopicAuthorizedOperations = true
	for _, t := range offsets {
		all, req.Topics = append(all, t.Topic), append(req.Topics, kmsg.MetadataRequestTopic{Topic: &t.Topic})
	}
	if resp, failure := req.RequestWith(ctx, cl); failure == nil {
		for _, t := range resp.Topics {
			if t.AuthorizedOperations >= 0 && t.AuthorizedOperations&(1<<kmsg.ACLOperationRead) == 0 {
				return NeedsACL(err, "Read", *t.Topic)
			}
		}
	}
	return NeedsACL(err, "Read", all...)
}
