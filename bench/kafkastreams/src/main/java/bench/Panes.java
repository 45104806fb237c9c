package bench;

import java.util.*;
import java.util.function.BinaryOperator;
import org.apache.kafka.streams.processor.api.Record;

/**
 * Merges accumulators by pane and key, and closes each pane once every source has passed it.
 *
 * <p>The DSL's windows close by the latest time that a task has seen, so after a repartition they drop
 * the records of whichever source is behind on a backlog. These have watermarks instead. A record's
 * key is its pane's end and its own key, and a watermark has -1 - partition for the latter.
 */
final class Panes extends Step {
    interface Closer {
        void close(Panes panes, long end, Map<Long, long[]> accumulators);
    }

    final Nexmark nexmark = new Nexmark();
    private final int sources;
    private final BinaryOperator<long[]> merge;
    private final Closer closer;
    private final Map<Long, Long> watermarks = new HashMap<>();
    private long closed, timestamp;

    /** With no closer, it passes on its accumulators and its watermark. */
    Panes(String store, int sources, BinaryOperator<long[]> merge, Closer closer) {
        super(store);
        this.sources = sources;
        this.merge = merge;
        this.closer = closer;
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        long end = Longs.at(record.key(), 0), key = Longs.at(record.key(), 1);
        if (key >= 0) {
            add(record.key(), Longs.of(record.value()));
            return;
        }
        timestamp = record.timestamp();
        watermarks.put(key, end);
        long watermark = watermarks.size() == sources ? Collections.min(watermarks.values()) : 0;
        while (closed < watermark) {
            closeNext(watermark);
        }
        if (closer == null) {
            context().forward(record);
        }
    }

    void add(byte[] key, long[] accumulator) {
        byte[] stored = store.get(key);
        if (stored == null) {
            store.put(key, Longs.bytes(accumulator));
            return;
        }
        long[] before = Longs.of(stored), after = merge.apply(before, accumulator);
        if (after != before) {
            store.put(key, Longs.bytes(after));
        }
    }

    /** Does nothing if the value is null. */
    void emit(long key, byte[] value) {
        if (value != null) {
            context().forward(new Record<>(Longs.bytes(key), value, timestamp));
        }
    }

    /** Closes one pane at a time, since a closer may add to the next. */
    private void closeNext(long watermark) {
        Map<Long, long[]> accumulators = new HashMap<>();
        try (var due = store.range(Longs.bytes(closed + 1), Longs.bytes(watermark + 1))) {
            closed = due.hasNext() ? Longs.at(due.peekNextKey(), 0) : watermark;
            while (due.hasNext() && Longs.at(due.peekNextKey(), 0) == closed) {
                var entry = due.next();
                remove(entry.key);
                if (closer == null) {
                    context().forward(new Record<>(entry.key, entry.value, timestamp));
                } else {
                    accumulators.put(Longs.at(entry.key, 1), Longs.of(entry.value));
                }
            }
        }
        if (!accumulators.isEmpty()) {
            closer.close(this, closed, accumulators);
        }
    }
}
