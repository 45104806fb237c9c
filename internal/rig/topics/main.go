// Command topics creates the topics that it is given on the broker of make kafka-up, unless they exist.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if err := create(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func create(topics []string) error {
	if len(topics) == 0 {
		return errors.New("name the topics, as in: make topics TOPICS='prices highs'")
	}
	admin, err := kadm.NewOptClient(kgo.SeedBrokers("127.0.0.1:9092"))
	if err != nil {
		return err
	}
	defer admin.Close()
	// Outputs keep their event times, and Kafka would delete those of an old sample at once.
	created, err := admin.CreateTopics(context.Background(), 3, 1, map[string]*string{"retention.ms": new("-1")}, topics...)
	for _, topic := range created {
		if topic.Err != nil && !errors.Is(topic.Err, kerr.TopicAlreadyExists) {
			err = errors.Join(err, errors.New(topic.ErrMessage))
		}
	}
	return err
}
