package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.state.StoreBuilder;

/** Runs one of the jobs on Kafka Streams. The DSL only wires its processors together. */
public final class StreamsJob {
    static boolean inMemory;
    private static boolean caching;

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
        settings.put("default.key.serde", Serdes.ByteArraySerde.class.getName());
        settings.put("default.value.serde", Serdes.ByteArraySerde.class.getName());
        settings.put("rocksdb.config.setter", RocksSettings.class.getName());
        Run.override(settings);
        inMemory = "memory".equals(settings.remove("store"));
        caching = !settings.get("statestore.cache.max.bytes").equals("0");

        StreamsBuilder builder = new StreamsBuilder();
        KStream<byte[], byte[]> input = builder.stream(Run.INPUT);
        (Run.IS_NEXMARK ? Queries.build(builder, input) : OrderJobs.build(builder, input)).to(Run.OUTPUT);

        keepProcessId();
        KafkaStreams streams = new KafkaStreams(builder.build(), new StreamsConfig(settings));
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
        if (!Run.STANDBYS.equals("0")) {
            StandbyMetric.serve(streams, OrderJobs.STORE);
        }
    }

    /** The cache holds back only writes to a store and its changelog, and none of a processor's outputs. */
    static StoreBuilder<?> cached(StoreBuilder<?> store) {
        return caching ? store.withCachingEnabled() : store;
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
}
