package bench;

import java.io.Serializable;
import java.nio.file.Path;
import java.util.Map;
import java.util.Properties;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Runs one of the jobs on a Flink MiniCluster. The argument is the backend: rocksdb or hashmap. */
public final class FlinkJob {
    static final TypeInformation<long[]> LONGS = PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;

    private static Map<String, String> settings;

    public static void main(String[] args) throws Exception {
        settings = settings(args[0]);
        var env = StreamExecutionEnvironment.getExecutionEnvironment(Configuration.fromMap(settings));
        KafkaSink<Output> sink = KafkaSink.<Output>builder()
                .setBootstrapServers(Run.BROKERS)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(Run.APP_ID)
                .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
                .setKafkaProducerConfig(withPrefix(settings, "producer."))
                .setRecordSerializer(KafkaRecordSerializationSchema.<Output>builder()
                        .setTopic(Run.OUTPUT)
                        .setKeySerializationSchema((Output output) -> output.key)
                        .setValueSerializationSchema(new Value())
                        .build())
                .build();
        (Run.IS_NEXMARK ? Queries.build(env) : OrderJobs.build(env)).sinkTo(sink);
        env.execute(Run.APP_ID);
    }

    static <T> DataStream<T> source(StreamExecutionEnvironment env, Class<T> type, WatermarkStrategy<T> watermarks, Parser<T> parser) {
        KafkaSource<T> source = KafkaSource.<T>builder()
                .setBootstrapServers(Run.BROKERS)
                .setGroupId(Run.APP_ID)
                .setTopics(Run.INPUT)
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setProperties(withPrefix(settings, "consumer."))
                .setDeserializer(new Decoder<>(type, parser))
                .build();
        return env.fromSource(source, watermarks, "input");
    }

    private static Map<String, String> settings(String backend) {
        Map<String, String> settings = Run.clientSettings();
        settings.put("consumer.max.poll.records", "10000");
        settings.put("consumer.isolation.level", "read_committed");
        settings.put("consumer.register.consumer.metrics", "false");
        settings.put("producer.register.producer.metrics", "false");
        // The connector's default of an hour is more than a broker allows.
        settings.put("producer.transaction.timeout.ms", "60000");

        settings.put("parallelism.default", "1");
        settings.put("pipeline.object-reuse", "true");
        settings.put("pipeline.generic-types", "false");
        // The default of 200 ms would hold the last windows back for two commits.
        settings.put("pipeline.auto-watermark-interval", "20ms");
        settings.put("restart-strategy.type", "none");
        settings.put("execution.checkpointing.mode", "EXACTLY_ONCE");
        settings.put("execution.checkpointing.interval", Run.COMMIT_MS + "ms");
        settings.put("execution.checkpointing.incremental", "true");
        settings.put("execution.checkpointing.dir", Path.of(Run.STATE_DIR, "checkpoints").toUri().toString());

        // These take effect only in workloads whose tuning sets state.changelog.enabled.
        settings.put("state.changelog.storage", "filesystem");
        settings.put("state.changelog.dstl.dfs.base-path", Path.of(Run.STATE_DIR, "changelog").toUri().toString());

        settings.put("state.backend.type", backend);
        settings.put("state.backend.rocksdb.timer-service.factory", "HEAP");
        settings.put("state.backend.rocksdb.use-bloom-filter", "true");
        settings.put("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
        settings.put("state.backend.rocksdb.options-factory", RocksSettings.class.getName());
        settings.put("taskmanager.memory.managed.size", Math.max(Run.ROCKSDB_MIB, 1) + "m");
        settings.put("taskmanager.memory.network.min", "16m");
        settings.put("taskmanager.memory.network.max", "16m");

        for (String name : new String[] {
            "rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
            "taskmanager.host", "taskmanager.bind-host"
        }) {
            settings.put(name, "127.0.0.1");
        }
        Run.override(settings);
        return settings;
    }

    /**
     * Flink's key groups do not line up with Kafka's partitions, so the shuffle may be left out
     * only when one subtask owns every key.
     */
    static <T, K> KeyedStream<T, K> byKey(DataStream<T> stream, KeySelector<T, K> key, TypeInformation<K> type) {
        return stream.getParallelism() == 1 ? DataStreamUtils.reinterpretAsKeyedStream(stream, key, type) : stream.keyBy(key, type);
    }

    private static Properties withPrefix(Map<String, String> settings, String prefix) {
        Properties properties = new Properties();
        settings.forEach((name, value) -> {
            if (name.startsWith(prefix)) {
                properties.put(name.substring(prefix.length()), value);
            }
        });
        return properties;
    }

    /** Flink cannot infer the type of a lambda here. */
    private static final class Value implements SerializationSchema<Output> {
        @Override
        public byte[] serialize(Output output) {
            return output.value;
        }
    }

    interface Parser<T> extends Serializable {
        T parse(ConsumerRecord<byte[], byte[]> record);
    }

    private record Decoder<T>(Class<T> type, Parser<T> parser) implements KafkaRecordDeserializationSchema<T> {
        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<T> out) {
            out.collect(parser.parse(record));
        }

        @Override
        public TypeInformation<T> getProducedType() {
            return Types.POJO(type);
        }
    }
}
