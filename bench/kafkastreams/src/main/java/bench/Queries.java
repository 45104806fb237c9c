package bench;

import static bench.Nexmark.SLIDE_MS;
import static bench.Nexmark.WINDOW_MS;

import java.util.Arrays;
import java.util.Map;
import java.util.function.*;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;

/**
 * Nexmark's queries. Each input task filters, and folds bids into panes, so that so little is
 * repartitioned that one task can take it all.
 */
final class Queries {
    private static final String LOCAL = "local", OVERALL = "overall";

    /** A query in panes of a length, over the events that it wants. */
    private record Windows(
            long paneMs, Predicate<Event> wanted, ToLongFunction<Event> key, Function<Event, long[]> accumulator,
            BinaryOperator<long[]> merge, Panes.Closer closer) {}

    private Queries() {}

    static KStream<byte[], byte[]> build(StreamsBuilder builder, KStream<byte[], byte[]> events) {
        builder.addStateStore(Step.store(OVERALL));
        if (Run.JOB.equals("q3")) {
            return gather(events.process(LocalFilter::new)).process(Join::new, OVERALL);
        }
        Windows query = switch (Run.JOB) {
            case "q5" -> new Windows(SLIDE_MS, e -> e.isBid, e -> e.auction, e -> new long[] {1}, Nexmark::add, Queries::hotItems);
            case "q7" -> new Windows(WINDOW_MS, e -> e.isBid, e -> 0, Nexmark::bestOf, Nexmark::better,
                    (panes, end, all) -> panes.emit(0, panes.nexmark.highestBids(end, all.get(0L))));
            case "q8" -> new Windows(WINDOW_MS, e -> e.isPerson || e.isAuction, Event::person, Nexmark::activityOf, Nexmark::add,
                    (panes, end, all) -> all.forEach((person, a) -> panes.emit(person, panes.nexmark.newSeller(end, person, a))));
            case "q11" -> new Windows(WINDOW_MS, e -> e.isBid, e -> e.bidder, e -> new long[] {e.time, e.time, 1},
                    Queries::mergeSessions, Queries::sessions);
            default -> throw new IllegalArgumentException("there is no query " + Run.JOB);
        };
        KStream<byte[], byte[]> parts = events.process(() -> new Reader(query));
        // Few of query 8's events share a key, so folding them first would save nothing.
        if (!Run.JOB.equals("q8")) {
            builder.addStateStore(Step.store(LOCAL));
            parts = parts.process(() -> new Panes(LOCAL, 1, query.merge, null), LOCAL);
        }
        return gather(parts).process(() -> new Panes(OVERALL, Run.PARTITIONS, query.merge, query.closer), OVERALL);
    }

    private static KStream<byte[], byte[]> gather(KStream<byte[], byte[]> stream) {
        return stream.repartition(Repartitioned.numberOfPartitions(1));
    }

    /** An accumulator has a count for each pane of the window, latest first, and moves on to the next pane. */
    private static void hotItems(Panes panes, long end, Map<Long, long[]> all) {
        long[] best = {0};
        for (var entry : all.entrySet()) {
            long[] counts = entry.getValue(), kept = Arrays.copyOf(counts, (int) (WINDOW_MS / SLIDE_MS) - 1);
            best = Nexmark.better(best, new long[] {Arrays.stream(counts).sum(), entry.getKey()});
            if (Arrays.stream(kept).sum() > 0) {
                panes.add(Longs.bytes(end + SLIDE_MS, entry.getKey()), Longs.join(new long[1], kept, 0));
            }
        }
        panes.emit(0, panes.nexmark.hotItems(end, best));
    }

    /** An accumulator is sessions in order, each a first time, a last time and a count. */
    private static long[] mergeSessions(long[] a, long[] b) {
        long[] merged = new long[a.length + b.length];
        int n = 0;
        for (int i = 0, j = 0; i + j < merged.length; ) {
            boolean fromA = j == b.length || i < a.length && a[i] <= b[j];
            long[] from = fromA ? a : b;
            int at = (fromA ? (i += 3) : (j += 3)) - 3;
            if (n > 0 && from[at] - merged[n - 2] <= WINDOW_MS) {
                merged[n - 2] = Math.max(merged[n - 2], from[at + 1]);
                merged[n - 1] += from[at + 2];
            } else {
                System.arraycopy(from, at, merged, n, 3);
                n += 3;
            }
        }
        return Arrays.copyOf(merged, n);
    }

    /** A session with a bid in this pane may go on in the next. */
    private static void sessions(Panes panes, long end, Map<Long, long[]> all) {
        all.forEach((bidder, s) -> {
            for (int i = 0; i < s.length; i += 3) {
                if (s[i + 1] + WINDOW_MS >= end) {
                    panes.add(Longs.bytes(end + WINDOW_MS, bidder), Arrays.copyOfRange(s, i, i + 3));
                } else {
                    panes.emit(bidder, panes.nexmark.session(bidder, s[i], s[i + 1] + WINDOW_MS, s[i + 2]));
                }
            }
        });
    }

    /** Turns events into the records and watermarks that {@link Panes} takes. */
    private static final class Reader extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
        private final Windows query;
        private long watermark;

        Reader(Windows query) {
            this.query = query;
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            Event event = Event.of(record.value());
            if (query.wanted.test(event)) {
                byte[] key = Longs.bytes(paneStart(event.time) + query.paneMs, query.key.applyAsLong(event));
                context().forward(new Record<>(key, Longs.bytes(query.accumulator.apply(event)), record.timestamp()));
            }
            long passed = paneStart(event.time - Event.MAX_DELAY_MS);
            if (passed > watermark) {
                watermark = passed;
                context().forward(new Record<>(Longs.bytes(passed, -1 - context().taskId().partition()), new byte[0], record.timestamp()));
            }
        }

        private long paneStart(long time) {
            return time - time % query.paneMs;
        }
    }

    private static final class LocalFilter extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
        @Override
        public void process(Record<byte[], byte[]> record) {
            Event event = Event.of(record.value());
            if (event.isLocal()) {
                context().forward(record.withKey(Longs.bytes(event.person())));
            }
        }
    }

    /** Keeps a seller's event under their key. Until it comes, their auctions wait under a longer one. */
    private static final class Join extends Step {
        private final Nexmark nexmark = new Nexmark();

        Join() {
            super(OVERALL);
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            Event event = Event.of(record.value());
            byte[] waitingKey = Longs.append(record.key(), 0), seller = event.isPerson ? null : store.get(record.key());
            if (seller != null) {
                emit(record, Event.of(seller), event.id);
                return;
            }
            byte[] waiting = store.get(waitingKey);
            if (event.isAuction) {
                store.put(waitingKey, waiting == null ? Longs.bytes(event.id) : Longs.append(waiting, event.id));
                return;
            }
            store.put(record.key(), record.value());
            if (waiting != null) {
                remove(waitingKey);
                for (long auction : Longs.of(waiting)) {
                    emit(record, event, auction);
                }
            }
        }

        private void emit(Record<byte[], byte[]> record, Event person, long auction) {
            context().forward(record.withValue(nexmark.localItem(person.id, person.name, person.city, person.state, auction)));
        }
    }
}
