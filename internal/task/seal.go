package task

// Open reports whether there is an epoch to seal.
func (t *Task) Open() bool { return t.epoch != nil }

// Messages returns how many the open epoch has so far, which will be its first.
func (t *Task) Messages() int {
	if t.epoch == nil {
		return 0
	}
	return t.epoch.Len()
}

// EpochSize returns about the memory that the open epoch will take once sealed.
func (t *Task) EpochSize() int {
	if t.epoch == nil {
		return 0
	}
	return t.epoch.size() + t.store.Pending()
}

// Seal ends the open epoch, adding its state changes and the position. The task
// may go on while it commits, but Committed must come before the next Seal.
func (t *Task) Seal(now int64) *Epoch {
	e := t.epoch
	t.epoch, t.sealedAt = nil, now
	e.Partition, e.topics = t.Partition, t.topics
	for _, source := range t.sources {
		e.Offsets = append(e.Offsets, source.Offset)
	}
	for range t.Logs {
		e.Logs = append(e.Logs, LogRange{Last: -1})
	}
	// The broker expires a changelog record by this time, so it must not be before
	// the entry's own.
	at := max(now, t.job.Now)
	log := func(index int, key, value []byte) {
		e.Logs[index].Last = e.Len()
		e.LogBytes += ReplayCost(key, value)
		e.add(index, key, value, at, nil)
	}
	t.store.Seal(log)

	for i, d := range t.Group.States {
		t.position.States[d.Name].Expiry = t.store.Expiry(i)
	}
	t.position.Watermark, t.position.NextWatermark = t.job.Watermark, t.job.NextWatermark
	t.position.Sequence = t.store.Sequence
	e.Position = t.position.encode()
	log(len(t.Logs)-1, positionKey, e.Position)
	return e
}

// Committed tells the task that e is in Kafka, and where.
func (t *Task) Committed(e *Epoch) {
	t.store.Committed()
	for i, d := range t.Group.States {
		if e.Logs[i].Last >= 0 {
			t.position.States[d.Name].End = e.Logs[i].End
		}
	}
}

// Expire lets the backend drop what has expired as of a committed position. swept has,
// for each state, the floor at its last sweep; Expire keeps it up to date.
func (t *Task) Expire(committed Position, swept map[string]int64) {
	for i, d := range t.Group.States {
		state := committed.States[d.Name]
		if state == nil || state.Floor == 0 {
			continue
		}
		floor := state.Floor
		// Once a TTL is removed its floor stands still, and needs one last sweep.
		sweep := floor > swept[d.Name] && (d.TTL == 0 || floor-swept[d.Name] >= sweepPeriod(d.TTL))
		if sweep {
			swept[d.Name] = floor
		}
		t.store.Expire(i, floor, sweep)
	}
}
