package processor

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

var dlqListCommand = command{
	name:    "dlq list",
	summary: "Lists the records that failed, with their causes.",
	help: `Lists the dead letters that have not been sent back, each with where it came from and why it
failed. It changes nothing, and the application may be running. The text is cut short; --json
gives one whole dead letter on each line.`,
	define: func(flags *flag.FlagSet) commandFunc {
		all := flags.Bool("all", false, "include those that have been sent back")
		return func(ctx context.Context, call *invocation) error { return listDeadLetters(ctx, call, *all) }
	},
}

type listedLetter struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    *int64 `json:"offset,omitempty"`
	Timers    string `json:"timers,omitempty"`
	Time      int64  `json:"time"`
	FailedAt  int64  `json:"failed_at"`
	Error     string `json:"error"`
	Stack     string `json:"stack,omitempty"`
	// Bytes that are not UTF-8 are in the second field of each pair, in place of the first.
	Key         *string        `json:"key"`
	KeyBase64   []byte         `json:"key_base64,omitempty"`
	Value       *string        `json:"value"`
	ValueBase64 []byte         `json:"value_base64,omitempty"`
	Headers     []listedHeader `json:"headers,omitempty"`
	Replayed    bool           `json:"replayed"`
	Obstacle    string         `json:"cannot_replay,omitempty"`
}

type listedHeader struct {
	Key         string  `json:"key"`
	Value       *string `json:"value"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

func textOrBytes(data []byte) (*string, []byte) {
	if data == nil || !utf8.Valid(data) {
		return nil, data
	}
	return new(string(data)), nil
}

func listHeaders(headers []kgo.RecordHeader) (listed []listedHeader) {
	for _, h := range headers {
		text, data := textOrBytes(h.Value)
		listed = append(listed, listedHeader{h.Key, text, data})
	}
	return listed
}

func (l *letter) listed() listedLetter {
	r := &l.Record
	shown := listedLetter{
		Topic: r.Topic, Partition: r.Partition, Timers: l.Timers, Time: r.Timestamp.UnixMilli(), FailedAt: l.stored.Timestamp.UnixMilli(),
		Error: l.Cause, Stack: l.Stack, Replayed: l.replayed, Obstacle: l.obstacle,
	}
	if l.Timers == "" {
		shown.Offset = &r.Offset
	}
	shown.Key, shown.KeyBase64 = textOrBytes(r.Key)
	shown.Value, shown.ValueBase64 = textOrBytes(r.Value)
	shown.Headers = listHeaders(r.Headers)
	return shown
}

func (l *letter) String() string {
	quoted := func(data []byte) string {
		if data == nil {
			return "null"
		}
		return fmt.Sprintf("%#.200q", data)
	}
	origin := fmt.Sprintf("%s/%d, offset %d", printable(l.Record.Topic), l.Record.Partition, l.Record.Offset)
	if l.Timers != "" {
		origin = fmt.Sprintf("a timer of %s for %s", printable(l.Timers), l.Record.Timestamp.UTC().Format(time.RFC3339Nano))
	}
	text := fmt.Sprintf("%s  %s\n  error: %s\n  key:   %s\n  value: %s\n",
		l.stored.Timestamp.UTC().Format(time.RFC3339), origin, printable(l.Cause), quoted(l.Record.Key), quoted(l.Record.Value))
	if l.replayed {
		text += "  It has been sent back.\n"
	} else if l.obstacle != "" {
		text += "  It cannot be sent back: " + l.obstacle + ".\n"
	}
	return text
}

func listDeadLetters(ctx context.Context, call *invocation, all bool) error {
	app, err := openApp(ctx, call)
	if err != nil {
		return err
	}
	defer app.client.Close()
	letters, err := openDeadLetters(ctx, &stoppedApp{application: app})
	if err != nil {
		return err
	}
	if letters.topic.Partitions() == 0 && call.OnError != onErrorStop {
		return fmt.Errorf("topic %q does not exist: check WEIR_APP_ID, or else the application has never run", deadLetterTopic(call.AppID))
	}
	out, count := bufio.NewWriter(call.out), 0
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	err = letters.each(ctx, true, func(l *letter) error {
		if l.replayed && !all {
			return nil
		}
		if count++; call.json {
			return encoder.Encode(l.listed())
		}
		_, err := out.WriteString(l.String())
		return err
	})
	if err == nil && !call.json {
		_, err = fmt.Fprintf(out, "Dead letters: %d\n", count)
	}
	return cmp.Or(err, out.Flush())
}
