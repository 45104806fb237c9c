// Command demo shows the stock service at work, with nothing else installed. It
// feeds random readings through an in-memory broker, prints each letter's maximum
// as it rises, kills the service midway, and checks every result.
//
// Its one argument is the path of the service's binary.
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

//go:embed pipeline.yaml
var pipeline string

const (
	letters  = "ABCDE"
	rounds   = 20
	perRound = 500
)

type totals struct{ Max, Count, Sum int }

type demo struct {
	client *kgo.Client
	// What the service must come to, worked out here with a plain map.
	totals   map[string]totals
	expected map[string][]totals // outputs that have yet to arrive
	awaited  int
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: demo PATH-OF-PROCESSOR")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal("The demo failed: ", err)
	}
}

func run(binary string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()

	// kfake's compaction ignores open transactions, so it is kept from running.
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "readings", "maxima"),
		kfake.BrokerConfigs(map[string]string{"log.cleaner.backoff.ms": "86400000"}))
	if err != nil {
		return err
	}
	defer broker.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DefaultProduceTopic("readings"),
		kgo.ConsumeTopics("maxima"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	dir, err := os.MkdirTemp("", "weir-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	start := func() (*exec.Cmd, error) {
		service := exec.CommandContext(ctx, binary)
		service.Env = []string{
			"WEIR_BROKERS=" + broker.ListenAddrs()[0], "WEIR_APP_ID=demo", "WEIR_PIPELINE=" + pipeline,
			"WEIR_STATE_DIR=" + dir, "WEIR_HTTP_ADDR=off", "WEIR_LOG_LEVEL=warn",
		}
		service.Stderr = os.Stderr
		return service, service.Start()
	}
	fmt.Printf("Running %s on RocksDB, with this pipeline:\n\n%s\n", binary, pipeline)
	service, err := start()
	if err != nil {
		return err
	}
	defer func() { kill(service) }()

	d := &demo{client: client, totals: map[string]totals{}, expected: map[string][]totals{}}
	for round := 1; round <= rounds; round++ {
		if err := d.feed(ctx, round); err != nil {
			return err
		}
		if round == rounds/2 {
			kill(service)
			fmt.Println("\nKilled the service with SIGKILL, with readings in flight. Starting it again.")
			fmt.Println()
			if service, err = start(); err != nil {
				return err
			}
		}
		if err := d.watch(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(service.Process.Signal(syscall.SIGTERM), service.Wait()); err != nil {
		return fmt.Errorf("shutting the service down: %w", err)
	}
	counted := 0
	for _, t := range d.totals {
		counted += t.Count
	}
	fmt.Printf("\nEvery maximum, count and sum was right: each of the %d readings counted exactly once.\n", counted)
	return nil
}

func kill(service *exec.Cmd) {
	if service.Process != nil && service.Process.Kill() == nil {
		_ = service.Wait() // it says only that the process was killed
	}
}

// feed sends one round of readings. Their range widens, so that maxima go on
// rising. The last round ends on a new maximum for each letter, which brings out
// its final totals.
func (d *demo) feed(ctx context.Context, round int) error {
	var records []*kgo.Record
	add := func(letter string, n int) {
		records = append(records, kgo.KeyStringRecord(letter, strconv.Itoa(n)))
		old := d.totals[letter]
		d.totals[letter] = totals{max(old.Max, n), old.Count + 1, old.Sum + n}
		if old.Count == 0 || n > old.Max {
			d.expected[letter] = append(d.expected[letter], d.totals[letter])
			d.awaited++
		}
	}
	for range perRound {
		add(string(letters[rand.IntN(len(letters))]), rand.IntN(1+round/2))
	}
	if round == rounds {
		for _, letter := range letters {
			add(string(letter), 100)
		}
	}
	return d.client.ProduceSync(ctx, records...).FirstErr()
}

// watch prints and checks committed outputs until none is awaited.
func (d *demo) watch(ctx context.Context) error {
	for d.awaited > 0 {
		fetches := d.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("waiting for %d results: %w", d.awaited, err)
		}
		for r := range fetches.RecordsAll() {
			letter := string(r.Key)
			var got totals
			if err := json.Unmarshal(r.Value, &got); err != nil {
				return err
			}
			if want := d.expected[letter]; len(want) == 0 || got != want[0] {
				return fmt.Errorf("%s gave %+v, but the next results are %+v", letter, got, want)
			}
			d.expected[letter] = d.expected[letter][1:]
			d.awaited--
			fmt.Printf("%s  maximum rose to %3d   (%4d readings, sum %5d)\n", letter, got.Max, got.Count, got.Sum)
		}
	}
	return nil
}
