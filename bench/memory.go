package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

type memorySettings struct {
	limitMiB, keys, padding, partitions, backlog, diskGiB int
	duration                                              time.Duration
}

// A soak is what Weir used while it worked at full speed on a state far larger than its memory.
type soak struct {
	measurement
	rss                  []int64 // at each second
	leastBacklog         int
	stateBytes, peakDisk int64
}

// memorySuite fails if Weir's RSS ever exceeds its limit, the filling of its state included.
func memorySuite(ctx context.Context, s settings) error {
	m := s.memory
	s.timeout += m.duration
	w := workload{name: "memory", job: paddingJob, memoryMiB: m.limitMiB, in: input{keys: m.keys, fills: true}, partitions: m.partitions, padding: m.padding}
	result, err := execute(ctx, newRun(s, w, weirGo), measureMemory)
	if err != nil {
		return err
	}
	fmt.Println(memoryReport(m, w, result))
	if result.peakMiB() > float64(m.limitMiB) {
		return fmt.Errorf("the peak RSS of %.1f MiB exceeds the limit of %d MiB", result.peakMiB(), m.limitMiB)
	}
	return nil
}

func measureMemory(ctx context.Context, r *run) (*soak, error) {
	p, err := r.fill(ctx)
	if err != nil {
		return nil, err
	}
	// Checking the fill's output now keeps that work out of the soak.
	if err := r.audit.catchUp(ctx); err != nil {
		return nil, err
	}
	// Weir would keep up with the first records of a backlog that did not appear at once.
	if _, err := r.kafka.writeBacklog(ctx, r.memory.backlog); err != nil {
		return nil, err
	}
	if err := r.kafka.releaseBacklog(ctx); err != nil {
		return nil, err
	}

	s := &soak{leastBacklog: r.memory.backlog}
	topUp := func(ctx context.Context) error { return s.topUp(ctx, r) }
	tidy := func(ctx context.Context) error { return s.tidy(ctx, r) }
	watch := func(ctx context.Context) error { return s.watch(ctx, r, p) }
	if err := alongside(ctx, tidy, func(ctx context.Context) error { return alongside(ctx, topUp, watch) }); err != nil {
		return nil, err
	}
	if err := r.awaitBacklog(ctx, 0); err != nil {
		return nil, err
	}
	s.peakRSS, err = p.peakRSS()
	return s, err
}

// watch samples the process for as long as the soak lasts.
func (s *soak) watch(ctx context.Context, r *run, p *process) error {
	before, err := takeSample(ctx, r.kafka, p)
	_, from, fromErr := r.kafka.backlog(ctx)
	if err := errors.Join(err, fromErr); err != nil {
		return err
	}
	err = r.await(ctx, "the time to pass", time.Second, func() (bool, error) {
		if time.Since(before.time) >= r.memory.duration {
			return true, nil
		}
		rss, rssErr := p.rss()
		backlog, _, err := r.kafka.backlog(ctx)
		if err := errors.Join(rssErr, err); err != nil {
			return false, err
		}
		s.rss, s.leastBacklog = append(s.rss, rss), min(s.leastBacklog, backlog)
		if len(s.rss)%60 == 0 {
			log.Printf("  minute %d: %.0f MiB, and a backlog of %s", len(s.rss)/60, mib(rss), grouped(backlog))
		}
		// Some of the backlog is done but not committed, and it may be less between two samples.
		if backlog < r.memory.backlog/4 {
			return false, fmt.Errorf("the backlog fell to %s records, and so may have run dry: raise -memory-backlog", grouped(backlog))
		}
		return false, nil
	})
	if err != nil {
		return err
	}
	after, err := takeSample(ctx, r.kafka, p)
	_, to, toErr := r.kafka.backlog(ctx)
	s.records, s.wall, s.cpu = int(to.sum()-from.sum()), after.time.Sub(before.time), after.cpu-before.cpu
	return errors.Join(err, toErr)
}

// topUp replaces the inputs that have been worked off.
func (s *soak) topUp(ctx context.Context, r *run) error {
	time.Sleep(quietSpell)
	backlog, _, err := r.kafka.backlog(ctx)
	if err != nil {
		return err
	}
	return r.kafka.write(ctx, r.memory.backlog-backlog)
}

// tidy checks the output so far, and deletes it and its input, which would otherwise fill the disk.
func (s *soak) tidy(ctx context.Context, r *run) error {
	const every = 5 * time.Second
	time.Sleep(every)
	k := r.kafka
	_, committed, err := k.backlog(ctx)
	if err := errors.Join(err, r.audit.catchUp(ctx)); err != nil {
		return err
	}
	topicBytes, topicErr := k.topicBytes(ctx)
	s.stateBytes, err = folderBytes(r.stateDir(firstInstance))
	if s.peakDisk = max(s.peakDisk, topicBytes+s.stateBytes); s.peakDisk > int64(r.memory.diskGiB)<<30 {
		return fmt.Errorf("the topics take %s MiB and the state %s MiB, which is more than -memory-disk allows",
			grouped(mib(topicBytes)), grouped(mib(s.stateBytes)))
	}
	return errors.Join(err, topicErr, k.deleteBefore(ctx, r.inputTopic, committed), k.deleteBefore(ctx, r.outputTopic, r.audit.next))
}

func folderBytes(dir string) (size int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil {
			size += info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) { // a compaction may remove a file at any time
			return err
		}
		return nil
	})
	return size, err
}

func memoryReport(m memorySettings, w workload, s *soak) string {
	live := mib(int64(m.keys) * int64(m.padding))
	totals := table{
		{"Limit, MiB", "Peak RSS, MiB", "State on disk, MiB", "Records per second", "Records per CPU-second", "Least backlog", "Most disk, with topics, MiB"},
		{
			grouped(m.limitMiB), grouped(s.peakMiB()), grouped(mib(s.stateBytes)), grouped(s.perSecond()),
			grouped(s.perCPUSecond()), grouped(s.leastBacklog), grouped(mib(s.peakDisk)),
		},
	}
	minutes := table{{"Minute"}, {"Median RSS, MiB"}}
	for samples := range slices.Chunk(s.rss, 60) {
		minutes[0] = append(minutes[0], strconv.Itoa(len(minutes[0])))
		minutes[1] = append(minutes[1], grouped(median(samples, mib)))
	}
	return fmt.Sprintf("%sEach key holds %d random bytes: %s MiB in all, or %.1f times the limit. The backlog lasted for %v.\n\n%s\n%s",
		heading(w), m.padding, grouped(live), live/float64(m.limitMiB), m.duration, totals, minutes)
}
