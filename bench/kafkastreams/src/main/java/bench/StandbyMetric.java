package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.LagInfo;

/** Tells the harness how many standbys have caught up, in the way that Weir does. */
final class StandbyMetric {
    /** Under load a standby always trails by a commit or two. */
    private static final long CAUGHT_UP = 2000;

    private StandbyMetric() {}

    static void serve(KafkaStreams streams, String store) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        server.createContext("/metrics", exchange -> {
            try (exchange) {
                byte[] body = ("streams_tasks{phase=\"standby\"} " + caughtUp(streams, store) + "\n").getBytes(UTF_8);
                exchange.sendResponseHeaders(200, body.length);
                exchange.getResponseBody().write(body);
            }
        });
        server.start();
        System.err.println("http=127.0.0.1:" + server.getAddress().getPort());
    }

    private static long caughtUp(KafkaStreams streams, String store) {
        if (streams.state() != KafkaStreams.State.RUNNING) {
            return 0;
        }
        Map<Integer, LagInfo> lags = streams.allLocalStorePartitionLags().getOrDefault(store, Map.of());
        return streams.metadataForLocalThreads().stream()
                .flatMap(thread -> thread.standbyTasks().stream())
                .map(task -> lags.get(task.taskId().partition()))
                .filter(lag -> lag != null && lag.offsetLag() < CAUGHT_UP)
                .count();
    }
}
