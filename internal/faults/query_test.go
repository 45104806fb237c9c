package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/query"
)

const token, withToken = "hush-hush", "WEIR_HTTP_TOKEN=hush-hush"

// gives waits until a query has the given answer.
func gives(p *rig.Process, path string, status int, want string) {
	p.Await(fmt.Sprint(path, " to give ", status, " ", want), func() bool {
		got, body := p.GetWith(token, path)
		return got == status && strings.Contains(body, want)
	})
}

func TestAnyMemberAnswersForAnyKey(t *testing.T) {
	keys := []string{"plain", "a/b", "/", "//a/../b/", "..", "with space", "naïve 世界", "50%?#&+", ""}
	for _, hash := range []string{"murmur2", "crc32"} {
		t.Run(hash, func(t *testing.T) {
			a := newApp(t, stock, 6, withToken)
			members := []*rig.Process{a.start(t.TempDir()), a.start(t.TempDir()), a.start(t.TempDir())}
			var records []*kgo.Record
			for _, key := range keys {
				records = append(records, a.counted(key, ""), a.counted(key, ""))
			}
			a.produceBy(hash, records...)
			for _, p := range members {
				p.AwaitTasks(2)
			}
			for _, p := range members {
				for _, key := range keys {
					quoted, _ := json.Marshal(key)
					gives(p, "/state/totals/"+url.PathEscape(key), 200, fmt.Sprintf(`{"key":%s,"value":{"count":2,"sum":%d}}`, quoted, a.state[key].Sum))
				}
				gives(p, "/state/totals/a/b", 200, `"key":"a/b"`)
				gives(p, "/state/totals/nobody", 404, `{"key":"nobody","value":null}`)
				gives(p, "/state/total/plain", 404, "the states are: totals")
			}

			// With an instance gone, a key is not said to be missing.
			members[2].Kill()
			gives(members[0], "/state/totals/nobody", 503, "asking instance")
			gives(members[0], "/status", 200, `"healthy":false`)
		})
	}
}

func TestStateAndProfilesNeedTheToken(t *testing.T) {
	a := newApp(t, stock, 1)
	file := filepath.Join(t.TempDir(), "token")
	rig.Check(t, os.WriteFile(file, []byte(token+"\r\n"), 0o600))
	a.Produce(a.counted("private-key", ""))
	for _, setting := range []string{"WEIR_HTTP_TOKEN=", "WEIR_HTTP_TOKEN_FILE=" + file} {
		p := a.start(t.TempDir(), setting)
		p.AwaitTasks(1)
		a.drain(p)
		for _, path := range []string{"/state/totals/private-key", "/debug/pprof/heap", "/debug/pprof/profile?seconds=1"} {
			for _, sent := range []string{"", " ", "hush", token} {
				want := map[bool]int{true: 200, false: 401}[sent == token && strings.HasSuffix(setting, file)]
				if status, _ := p.GetWith(sent, path); status != want {
					t.Errorf("with %s and the token %q, %s answers %d", setting, sent, path, status)
				}
			}
		}
		for _, path := range []string{"/", "/status", "/metrics"} {
			if status, body := p.Get(path); status != 200 || strings.Contains(body+p.Log(), "private-key") || strings.Contains(body+p.Log(), token) {
				t.Errorf("%s answers %d, or a key or the token is shown", path, status)
			}
		}
		p.Stop()
	}
}

func TestAQueryNeverSeesWhatIsNotCommitted(t *testing.T) {
	a := newApp(t, stock, 1, withToken)
	proxy := a.Proxy()
	p := a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address, a.pipeline("totals", "ttl: 15s"))
	a.Produce(a.counted("k", ""))
	gives(p, "/state/totals/k", 200, `"count":1`)

	held, release := make(chan struct{}), make(chan struct{})
	proxy.At(kmsg.EndTxn, 1, func(_ kmsg.Key, _ []byte, forward func()) bool {
		close(held)
		<-release
		return rig.Pass(forward)
	})
	a.Produce(a.counted("k", ""))
	<-held
	a.Produce(a.counted("k", ""))
	for range 50 {
		if _, body := p.GetWith(token, "/state/totals/k"); !strings.Contains(body, `"count":1`) {
			t.Errorf("before the commit, the answer is %s", body)
		}
	}
	close(release)
	gives(p, "/state/totals/k", 200, `"count":3`)
	gives(p, "/state/totals/k", 404, "null")
}

func collect[T any](t *testing.T, items iter.Seq2[T, error]) (all []T) {
	for item, err := range items {
		rig.Check(t, err)
		all = append(all, item)
	}
	return all
}

func TestEveryKindOfStateIsQueriedInPages(t *testing.T) {
	const size = 2500
	a := newKeeper(t, 2, withToken)
	a.Produce(&kgo.Record{Topic: a.App + "-rules", Key: []byte("r"), Value: []byte("5")})
	var records []*kgo.Record
	for n := range int64(size) {
		records = append(records, a.record("k", n+1, "add"))
	}
	records = append(records, a.record("k", 7000, "many alarms"), a.record("k", 9000, "alarm"), a.record("other", 8, "alarm"), a.record("k", 4, "share"))
	a.produceBy("crc32", records...)
	members := []*rig.Process{a.start(t.TempDir()), a.start(t.TempDir())}
	a.drain(members[0])
	for _, p := range members {
		p.AwaitTasks(1)
	}

	for _, p := range members {
		gives(p, fmt.Sprint("/state/union/", records[0].Partition), 200, `"value":[4]`)
		gives(p, "/state/list/k?limit=2", 200, `"value":[1,2],"next":"`)
		gives(p, "/state/list/k?limit=0", 400, "limit must be")
		gives(p, "/state/union/k", 400, "a partition from 0 to 1")
		ctx, client := t.Context(), query.Remote(p.URL(), token)
		list, entries := collect(t, query.List[int](ctx, client, "list", "k")), collect(t, query.Map[int, int](ctx, client, "map", "k"))
		if len(list) != size || !slices.IsSorted(list) || len(entries) != size || entries[size-1] != (query.Entry[int, int]{Key: size, Value: size}) {
			t.Errorf("the list has %d elements, and the map %d entries", len(list), len(entries))
		}
		if timers := collect(t, query.Timers(ctx, client, "event", "k")); len(timers) != 1001 || !timers[1000].Equal(time.UnixMilli(9000)) {
			t.Errorf("there are %d timers", len(timers))
		}
		if rules := collect(t, query.Map[string, int](ctx, client, "rules", "1")); len(rules) != 1 || rules[0].Value != 5 {
			t.Errorf("the rules are %v", rules)
		}
		if _, _, err := query.Value[int](ctx, query.Remote(p.URL(), "wrong"), "list", "k"); err == nil || errors.Is(err, query.ErrUnavailable) {
			t.Errorf("a wrong token gave %v", err)
		}
	}
}

func TestStatusShowsEveryTask(t *testing.T) {
	h := newHourly(t, 2, "", "WEIR_STANDBY_REPLICAS=1", withToken)
	h.produceBy("by hand", slices.Concat(h.sales(0, 0, 1), h.sales(1, 10, 1))...)
	dir := t.TempDir()
	first, second := h.start(dir), h.start(t.TempDir())
	shows := func(p *rig.Process) {
		p.Await("the whole status", func() bool {
			var status struct {
				Healthy   bool
				Instances []struct{ Instance string }
				Tasks     []struct {
					Watermark *int64
					Standbys  []struct{ Phase string }
				}
			}
			_, body := p.Get("/status")
			rig.Check(t, json.Unmarshal([]byte(body), &status))
			return status.Healthy && len(status.Instances) == 2 && len(status.Tasks) == 4 && status.Tasks[3].Watermark != nil && len(status.Tasks[3].Standbys) == 1
		})
	}
	shows(second)
	for shop := range h.windows {
		gives(second, fmt.Sprint("/state/minutes/s", shop[0]), 200, `"key":{"start":0,"end":60000},"value":{"count":`)
	}

	// It comes back at another address.
	first.Kill()
	first = h.start(dir)
	shows(second)
	shows(first)
	if delay := first.Metric(fmt.Sprintf(`weir_watermark_delay_seconds{source="%s"}`, h.in)); delay < 1e9 || first.Metric("weir_ready") != 1 {
		t.Errorf("the watermark is %d s behind, or it is not ready", delay)
	}
}

func TestLagIsShownWhileATaskRestores(t *testing.T) {
	a := newApp(t, stock, 1, withToken)
	a.run(t.TempDir(), 100)
	abort := a.intrude(0, a.changelog())
	defer abort()
	a.feed(70)
	p := a.start(t.TempDir())
	p.Await("the lag", func() bool {
		_, metrics := p.Get("/metrics")
		return strings.Contains(metrics, fmt.Sprintf("weir_input_lag_offsets{topic=%q} 70\n", a.in))
	})
	gives(p, "/status", 200, `"phase":"restoring","lag":70`)
	gives(p, "/state/totals/1", 503, "restoring")
}
