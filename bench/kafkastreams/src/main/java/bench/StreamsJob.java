package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Count and sum per key on Kafka Streams. Keys stay bytes, as the job never looks inside them. */
public final class StreamsJob {
    private static final String STORE = "totals";

    public static void main(String[] args) throws IOException {
        Map<String, String> settings = Run.clientSettings();
        settings.put("bootstrap.servers", Run.BROKERS);
        settings.put("application.id", Run.APP_ID);
        settings.put("state.dir", Run.STATE_DIR);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", Run.COMMIT_MS);
        settings.put("group.instance.id", Run.INSTANCE_ID);
        settings.put("main.consumer.session.timeout.ms", Run.SESSION_MS);
        settings.put("producer.transaction.timeout.ms", Run.TRANSACTION_MS);
        settings.put("num.standby.replicas", Run.STANDBYS);
        settings.put("num.stream.threads", "2");
        settings.put("statestore.cache.max.bytes", Long.toString(32L << 20));
        // Transactional stores speed up recovery, but not processing, which they slow on many keys.
        settings.put("enable.transactional.statestores", "false");
        settings.put("consumer.max.poll.records", "1000");
        settings.put("buffered.records.per.partition", "20000");
        settings.put("rocksdb.config.setter", RocksSettings.class.getName());
        Run.override(settings);

        // The cache holds back only writes to the store and its changelog: the processor still
        // forwards one output for each input.
        var store = Stores.keyValueStoreBuilder(
                Stores.persistentKeyValueStore(STORE), Serdes.ByteArray(), Serdes.ByteArray());
        if (!settings.get("statestore.cache.max.bytes").equals("0")) {
            store.withCachingEnabled();
        }
        Topology topology = new Topology()
                .addSource("input", new ByteArrayDeserializer(), new ByteArrayDeserializer(), Run.INPUT)
                .addProcessor("total", Total::new, "input")
                .addStateStore(store, "total")
                .addSink("output", Run.OUTPUT, new ByteArraySerializer(), new ByteArraySerializer(), "total");

        keepProcessId();
        KafkaStreams streams = new KafkaStreams(topology, new StreamsConfig(settings));
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
        if (!Run.STANDBYS.equals("0")) {
            StandbyMetric.serve(streams, STORE);
        }
    }

    /**
     * Streams makes its transactional IDs from a process ID that it keeps on disk. With a new one, an
     * instance that had lost its disk would wait for its last transaction to time out.
     */
    private static void keepProcessId() throws IOException {
        Path folder = Files.createDirectories(Path.of(Run.STATE_DIR, Run.APP_ID));
        UUID id = UUID.nameUUIDFromBytes(Run.INSTANCE_ID.getBytes(UTF_8));
        Files.writeString(folder.resolve("kafka-streams-process-metadata"), "{\"processId\":\"" + id + "\"}");
    }

    /** Keeps a key's count and sum as two big-endian longs, and then its last note, if any. */
    private static final class Total extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
        private final Json json = new Json();
        private KeyValueStore<byte[], byte[]> store;

        @Override
        public void init(ProcessorContext<byte[], byte[]> context) {
            super.init(context);
            store = context.getStateStore(STORE);
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            json.read(record.value());
            long count = 1;
            long sum = json.n;
            byte[] stored = store.get(record.key());
            if (stored != null) {
                ByteBuffer totals = ByteBuffer.wrap(stored);
                count += totals.getLong();
                sum += totals.getLong();
            }
            ByteBuffer updated = ByteBuffer.allocate(16 + json.note.length);
            store.put(record.key(), updated.putLong(count).putLong(sum).put(json.note).array());
            context().forward(record.withValue(json.write(json.id, count, sum)));
        }
    }
}
