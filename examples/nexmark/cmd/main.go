// Command cmd runs the Nexmark query that NEXMARK_QUERY names, from the topic
// nexmark-events to the topic nexmark-<query>. Both must exist. As "cmd generate N", it
// writes N events instead, whose times lead up to the present.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/examples/nexmark"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/topology"
)

const (
	input = "nexmark-events"
	rate  = 10_000
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "generate" {
		if err := generate(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	processor.MainFunc(func() (*topology.Topology, error) {
		query := os.Getenv("NEXMARK_QUERY")
		job, err := nexmark.Job(query, input, "nexmark-"+query)
		if err != nil {
			return nil, fmt.Errorf("NEXMARK_QUERY: %w", err)
		}
		return job, nil
	})
}

func generate(args []string) error {
	if len(args) != 1 {
		return errors.New("generate takes the number of events, as in: generate 1000000")
	}
	n, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil || n < 0 {
		return fmt.Errorf("%q is not a number of events", args[0])
	}
	config, err := processor.ConfigFromEnv()
	if err != nil {
		return err
	}
	if len(config.Brokers) == 0 {
		return errors.New("WEIR_BROKERS: required, as in kafka-1:9092,kafka-2:9092")
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(config.Brokers...), kgo.RecordDeliveryTimeout(30*time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	g := nexmark.Generator{Seed: 1, Start: time.Now().Add(-time.Duration(n) * (time.Second / rate)), Rate: rate}
	return g.Write(context.Background(), client, input, n)
}
