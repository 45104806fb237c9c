package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.file.Path;
import java.util.Map;
import java.util.Properties;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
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

/** Count and sum per key on a Flink MiniCluster. The argument is the backend: rocksdb or hashmap. */
public final class FlinkJob {
    public static void main(String[] args) throws Exception {
        Map<String, String> settings = settings(args[0]);
        var env = StreamExecutionEnvironment.getExecutionEnvironment(Configuration.fromMap(settings));

        KafkaSource<Event> source = KafkaSource.<Event>builder()
                .setBootstrapServers(Run.BROKERS)
                .setGroupId(Run.APP_ID)
                .setTopics(Run.INPUT)
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setProperties(withPrefix(settings, "consumer."))
                .setDeserializer(new Decoder())
                .build();
        KafkaSink<Event> sink = KafkaSink.<Event>builder()
                .setBootstrapServers(Run.BROKERS)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(Run.APP_ID)
                .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
                .setKafkaProducerConfig(withPrefix(settings, "producer."))
                .setRecordSerializer(KafkaRecordSerializationSchema.<Event>builder()
                        .setTopic(Run.OUTPUT)
                        .setKeySerializationSchema((Event event) -> event.key.getBytes(UTF_8))
                        .setValueSerializationSchema(new Encoder())
                        .build())
                .build();

        byKey(env.fromSource(source, WatermarkStrategy.noWatermarks(), "input"))
                .map(new Total())
                .sinkTo(sink);
        env.execute(Run.APP_ID);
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
        settings.put("restart-strategy.type", "none");
        settings.put("execution.checkpointing.mode", "EXACTLY_ONCE");
        settings.put("execution.checkpointing.interval", Run.COMMIT_MS + "ms");
        settings.put("execution.checkpointing.incremental", "true");
        settings.put("execution.checkpointing.dir", Path.of(Run.STATE_DIR, "checkpoints").toUri().toString());

        // These take effect only in workloads whose tuning sets state.changelog.enabled.
        settings.put("state.changelog.storage", "filesystem");
        settings.put("state.changelog.dstl.dfs.base-path", Path.of(Run.STATE_DIR, "changelog").toUri().toString());

        settings.put("state.backend.type", backend);
        settings.put("state.backend.rocksdb.use-bloom-filter", "true");
        settings.put("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
        settings.put("state.backend.rocksdb.options-factory", RocksSettings.class.getName());
        settings.put("taskmanager.memory.managed.size", "384m");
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
    private static KeyedStream<Event, String> byKey(DataStream<Event> events) {
        KeySelector<Event, String> key = event -> event.key;
        return events.getParallelism() == 1
                ? DataStreamUtils.reinterpretAsKeyedStream(events, key, Types.STRING)
                : events.keyBy(key, Types.STRING);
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

    /** One record from source to sink. Its sum is the input's n until Total adds the key's past. */
    public static final class Event {
        public String key;
        public long id, count, sum;
    }

    private static final class Decoder implements KafkaRecordDeserializationSchema<Event> {
        private transient Json json;

        @Override
        public void open(DeserializationSchema.InitializationContext context) {
            json = new Json();
        }

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Event> out) {
            json.read(record.value());
            Event event = new Event();
            event.key = new String(record.key(), UTF_8);
            event.id = json.id;
            event.sum = json.n;
            out.collect(event);
        }

        @Override
        public TypeInformation<Event> getProducedType() {
            return Types.POJO(Event.class);
        }
    }

    /** Keeps a key's count and sum as an array of two longs. */
    private static final class Total extends RichMapFunction<Event, Event> {
        private transient ValueState<long[]> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(
                    new ValueStateDescriptor<>("totals", PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO));
        }

        @Override
        public Event map(Event event) throws Exception {
            long[] totals = state.value();
            if (totals == null) {
                totals = new long[2];
            }
            event.count = ++totals[0];
            event.sum = totals[1] += event.sum;
            state.update(totals);
            return event;
        }
    }

    private static final class Encoder implements SerializationSchema<Event> {
        private transient Json json;

        @Override
        public void open(InitializationContext context) {
            json = new Json();
        }

        @Override
        public byte[] serialize(Event event) {
            return json.write(event.id, event.count, event.sum);
        }
    }
}
