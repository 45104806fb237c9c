package task

import (
	"math"
	"slices"
)

// An announcer tells the tasks after a KeyBy how far this one has got. It writes to every
// partition of the internal topic, behind the records that came before.
type announcer struct {
	announced   Progress
	announcedAt int64
	started     bool
}

// announcePeriod returns the least time between two announcements, in milliseconds. Their
// number grows with the square of the partitions, and is kept to this many a second.
func (t *Task) announcePeriod() int64 {
	const perSecond, least = 10_000, 50
	if t.AnnounceAtOnce {
		return 0
	}
	var messages int64
	for _, topic := range t.Sinks[:len(t.Group.Outlets)] {
		messages += int64(t.Partitions) * int64(topic.Partitions)
	}
	return max(least, messages*1000/perSecond)
}

func (t *Task) progress() (Progress, error) {
	p := Progress{t.job.Watermark, math.MaxInt64, t.tablesThrough()}
	for source := range t.streams {
		p.Quiet = min(p.Quiet, source.Quiet)
	}
	// What is yet to be emitted for a time that has passed elsewhere would be late.
	waiting := p.Quiet == math.MaxInt64 || t.job.NextWatermark > t.job.Watermark
	for _, set := range slices.Concat(t.eventTimers...) {
		if !waiting && p.Quiet != none && !set.Silent {
			var err error
			if _, waiting, err = set.Next(); err != nil {
				return p, err
			}
		}
	}
	if waiting {
		p.Quiet = none
	}
	if !t.Group.OnlyTables() {
		p.Through = none
	}
	return p, nil
}

func (t *Task) announcementDue() (int64, error) {
	if len(t.Group.Outlets) == 0 {
		return math.MaxInt64, nil
	}
	p, err := t.progress()
	switch {
	case !t.started:
		return math.MinInt64, err
	case p == t.announced:
		return math.MaxInt64, err
	case p.Watermark == t.announced.Watermark && p.Through == t.announced.Through && p.Quiet > t.announced.Quiet && !t.AnnounceAtOnce:
		// Nobody notes a ceiling more often.
		return min(t.announcedAt, t.job.Now) + max(leastCeilingPeriod, t.announcePeriod()), err
	}
	return min(t.announcedAt, t.job.Now) + t.announcePeriod(), err
}

func (t *Task) announce() error {
	if due, err := t.announcementDue(); err != nil || t.job.Now < due {
		return err
	}
	p, err := t.progress()
	t.begin()
	t.announcer = announcer{p, t.job.Now, true}
	value := announcement{int64(t.Partition), int64(t.Partitions), p}.encode()
	for i, topic := range t.Sinks[:len(t.Group.Outlets)] {
		for partition := range topic.Partitions {
			t.epoch.addFor(len(t.Logs)+i, partition, value, t.job.Now)
		}
	}
	return err
}
