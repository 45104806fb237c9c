package rocksdb

/*
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include "rocksdb/c.h"

// Rules are only ever added, so compactions read them with no lock.
typedef struct rule { struct rule *next; _Atomic int64_t floor; size_t length; char prefix[]; } rule;
typedef struct { rule *_Atomic first; } rules;

// The time of a write is the six bytes after an entry's version.
static unsigned char expired(void *state, int level, const char *key, size_t key_length,
		const char *value, size_t value_length, char **new_value, size_t *new_length, unsigned char *changed) {
	for (rule *r = ((rules *)state)->first; r != NULL; r = r->next) {
		if (key_length < r->length || value_length < 7 || memcmp(key, r->prefix, r->length) != 0) continue;
		int64_t written = 0;
		for (int i = 1; i < 7; i++) written = written << 8 | (unsigned char)value[i];
		return written < r->floor;
	}
	return 0;
}

static void free_rules(void *state) {
	for (rule *r = ((rules *)state)->first, *next; r != NULL; r = next) { next = r->next; free(r); }
	free(state);
}

static const char *filter_name(void *state) { return "weir.expiry"; }

static void *new_rules(void) { return calloc(1, sizeof(rules)); }

static void *new_filter(void *state) { return rocksdb_compactionfilter_create(state, free_rules, expired, filter_name); }

static void set_floor(void *state, const void *prefix, size_t length, int64_t floor) {
	rules *all = state;
	rule *r = all->first;
	while (r != NULL && (r->length != length || memcmp(r->prefix, prefix, length) != 0)) r = r->next;
	if (r == NULL) {
		r = calloc(1, sizeof(rule) + length);
		r->next = all->first;
		r->length = length;
		memcpy(r->prefix, prefix, length);
		all->first = r;
	}
	r->floor = floor;
}
*/
import "C"

import (
	"bytes"
	"sync"
	"unsafe"

	"github.com/linxGnu/grocksdb"
)

// An expiry is one database's compaction filter, and the compactions that were
// started for its sake.
type expiry struct {
	rules    unsafe.Pointer
	sweeps   sync.WaitGroup
	sweeping sync.Map // the prefixes being swept
}

// newFilter returns a filter that owns the rules.
func (e *expiry) newFilter() grocksdb.CompactionFilter {
	e.rules = C.new_rules()
	return grocksdb.NewNativeCompactionFilter(C.new_filter(e.rules))
}

// Expire implements stores.Backend. Every compaction drops expired entries, and a
// sweep compacts the one state in the background. RocksDB's own periodic
// compaction would rewrite every state at the pace of the shortest TTL.
func (b *Backend) Expire(prefix, to []byte, floor int64, sweep bool) {
	C.set_floor(b.expiry.rules, unsafe.Pointer(&prefix[0]), C.size_t(len(prefix)), C.int64_t(floor))
	if !sweep {
		return
	}
	keys := grocksdb.Range{Start: bytes.Clone(prefix), Limit: bytes.Clone(to)}
	// A sweep that is still running takes the new floor as it goes.
	if _, running := b.expiry.sweeping.LoadOrStore(string(prefix), true); !running {
		b.expiry.sweeps.Go(func() {
			defer b.expiry.sweeping.Delete(string(keys.Start))
			options := grocksdb.NewCompactRangeOptions()
			defer options.Destroy()
			options.SetExclusiveManualCompaction(false)
			b.db.CompactRangeOpt(keys, options)
		})
	}
}
