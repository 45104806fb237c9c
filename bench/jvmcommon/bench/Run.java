package bench;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/** What the harness tells a peer about its run, and the client settings that the peers share. */
final class Run {
    static final String BROKERS = env("BENCH_BROKERS");
    static final String APP_ID = env("BENCH_APP_ID");
    static final String INPUT = env("BENCH_INPUT");
    static final String OUTPUT = env("BENCH_OUTPUT");
    static final String STATE_DIR = env("BENCH_STATE_DIR");
    static final String COMMIT_MS = env("BENCH_COMMIT_MS");
    static final String INSTANCE_ID = env("BENCH_INSTANCE_ID");
    static final String SESSION_MS = env("BENCH_SESSION_MS");
    static final String TRANSACTION_MS = env("BENCH_TRANSACTION_MS");
    static final String STANDBYS = env("BENCH_STANDBYS");
    static final String JOB = env("BENCH_JOB");
    static final boolean IS_NEXMARK = JOB.matches("q\\d+");
    static final boolean IS_AVRO = JOB.equals("avro");
    static final int PARTITIONS = Integer.parseInt(env("BENCH_PARTITIONS"));
    static final long ROCKSDB_MIB = Long.getLong("bench.rocksdb.mib");

    private Run() {}

    /** Settings for a consumer and a producer, named "consumer.*" and "producer.*". */
    static Map<String, String> clientSettings() {
        Map<String, String> settings = new HashMap<>();
        // -1 leaves the socket buffers to the kernel, which grows them past the clients' defaults.
        settings.put("consumer.receive.buffer.bytes", "-1");
        settings.put("producer.send.buffer.bytes", "-1");
        settings.put("producer.batch.size", "262144");
        // Each commit flushes, so a batch need never leave before it is full.
        settings.put("producer.linger.ms", COMMIT_MS);
        settings.put("producer.compression.type", env("BENCH_COMPRESSION"));
        return settings;
    }

    /**
     * Applies the workload's tuning and then BENCH_SETTINGS, which is for trying other settings by
     * hand. Each has the form "name=value name=value".
     */
    static void override(Map<String, String> settings) {
        String overrides = env("BENCH_TUNING") + " " + System.getenv().getOrDefault("BENCH_SETTINGS", "");
        for (String setting : overrides.split(" ")) {
            if (!setting.isEmpty()) {
                String[] pair = setting.split("=", 2);
                settings.put(pair[0], pair[1]);
            }
        }
    }

    private static String env(String name) {
        return Objects.requireNonNull(System.getenv(name), name + " is not set");
    }
}
