package bench;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowStore;

/** The jobs on orders, which the harness's models define. */
final class OrderJobs {
    static final String STORE = "state";

    private OrderJobs() {}

    static KStream<byte[], byte[]> build(StreamsBuilder builder, KStream<byte[], byte[]> orders) {
        builder.addStateStore(Run.JOB.equals("dedupe") ? Dedupe.store() : Step.store(STORE));
        ProcessorSupplier<byte[], byte[], byte[], byte[]> job = switch (Run.JOB) {
            case "totals", "avro", "notes" -> Totals::new;
            case "dedupe" -> Dedupe::new;
            case "list" -> ListAppends::new;
            case "map" -> MapUpdates::new;
            case "timers" -> Timers::new;
            default -> throw new IllegalArgumentException("there is no job " + Run.JOB);
        };
        return orders.process(job, STORE);
    }

    private abstract static class Job extends Step {
        final Answers answers = new Answers();

        Job() {
            super(STORE);
        }
    }

    private static final class Totals extends Job {
        @Override
        public void process(Record<byte[], byte[]> record) {
            Order order = Order.of(record.value());
            byte[] totals = order.addTo(store.get(record.key()));
            store.put(record.key(), totals);
            context().forward(record.withValue(answers.totals(order.id, Longs.at(totals, 0), Longs.at(totals, 1))));
        }
    }

    /**
     * Only a window store expires entries, by dropping whole segments. With one window for each TTL,
     * a search is two point reads and not a scan.
     */
    private static final class Dedupe extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
        private final Answers answers = new Answers();
        private WindowStore<byte[], Long> seen;

        static StoreBuilder<?> store() {
            Duration ttl = Duration.ofMillis(Order.TTL_MS);
            return StreamsJob.cached(Stores.windowStoreBuilder(
                    Stores.persistentWindowStore(STORE, ttl.multipliedBy(2), ttl, false), Serdes.ByteArray(), Serdes.Long()));
        }

        @Override
        public void init(ProcessorContext<byte[], byte[]> context) {
            super.init(context);
            seen = context.getStateStore(STORE);
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            long id = Order.of(record.value()).id, now = context().currentSystemTimeMs(), window = now - now % Order.TTL_MS;
            byte[] key = Longs.append(record.key(), id);
            Long written = seen.fetch(key, window);
            if (written == null) {
                written = seen.fetch(key, window - Order.TTL_MS);
            }
            if (written == null || now - written >= Order.TTL_MS) {
                seen.put(key, now, window);
                context().forward(record.withValue(answers.id(id)));
            }
        }
    }

    /** Lists are short, so each is one value, which spares a scan and a tombstone for each element. */
    private static final class ListAppends extends Job {
        @Override
        public void process(Record<byte[], byte[]> record) {
            Order order = Order.of(record.value());
            byte[] stored = store.get(record.key());
            byte[] list = stored == null ? Longs.bytes(order.n) : Longs.append(stored, order.n);
            if (!order.drainsList()) {
                store.put(record.key(), list);
                return;
            }
            remove(record.key());
            long[] all = Longs.of(list);
            context().forward(record.withValue(answers.totals(order.id, all.length, Arrays.stream(all).sum())));
        }
    }

    private static final class MapUpdates extends Job {
        @Override
        public void process(Record<byte[], byte[]> record) {
            Order order = Order.of(record.value());
            byte[] key = Longs.append(record.key(), order.n), stored = store.get(key);
            long count = stored == null ? 1 : Longs.at(stored, 0) + 1;
            store.put(key, Longs.bytes(count));
            context().forward(record.withValue(answers.count(order.id, count)));
        }
    }

    /** Streams has no timers, so these are entries in order of time, which a scan takes in batches. */
    private static final class Timers extends Job {
        private static final long SCAN_EVERY_MS = 5000;
        private static final byte[] PRESENT = {};
        /** Timers before this have fired, so a scan need not pass their tombstones. */
        private long scanned;

        @Override
        public void process(Record<byte[], byte[]> record) {
            Order order = Order.of(record.value());
            if (order.setsTimer()) {
                byte[] key = record.key();
                store.put(ByteBuffer.allocate(8 + key.length).putLong(order.ts + Order.TIMER_DELAY_MS).put(key).array(), PRESENT);
                if (order.ts < scanned + SCAN_EVERY_MS) {
                    return;
                }
            }
            try (var due = store.range(Longs.bytes(scanned), Longs.bytes(order.ts))) {
                due.forEachRemaining(timer -> {
                    remove(timer.key);
                    byte[] key = Arrays.copyOfRange(timer.key, 8, timer.key.length);
                    context().forward(new Record<>(key, answers.due(Longs.at(timer.key, 0)), record.timestamp()));
                });
            }
            scanned = order.ts;
        }
    }
}
