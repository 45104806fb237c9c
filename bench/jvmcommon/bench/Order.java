package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.nio.ByteBuffer;

/** The input of every job but Nexmark's. Its fields are public so that Flink takes it for a POJO. */
public final class Order implements Json.FieldReader {
    static final long TTL_MS = 3_600_000, TIMER_DELAY_MS = 60_000;

    private static final boolean READS_NOTE = Run.JOB.equals("notes"), READS_TIME = Run.JOB.equals("timers");
    private static final byte[] NO_NOTE = {};

    public String key;
    public long id, n, ts;
    public byte[] note = NO_NOTE;

    static Order of(byte[] value) {
        Order order = new Order();
        if (Run.IS_AVRO) {
            Avro.OF_THREAD.get().read(value, order);
        } else {
            Json.read(value, order);
        }
        return order;
    }

    @Override
    public void read(String name, JsonParser value) throws IOException {
        switch (name) {
            case "id" -> id = value.getLongValue();
            case "n" -> n = value.getLongValue();
            case "ts" -> ts = READS_TIME ? value.getLongValue() : 0;
            case "note" -> note = READS_NOTE ? value.getText().getBytes(UTF_8) : NO_NOTE;
            default -> value.skipChildren();
        }
    }

    /** Totals are a count and a sum, and then the last note, if any. Those given may be null. */
    byte[] addTo(byte[] totals) {
        long count = totals == null ? 0 : Longs.at(totals, 0), sum = totals == null ? 0 : Longs.at(totals, 1);
        return ByteBuffer.allocate(16 + note.length).putLong(count + 1).putLong(sum + n).put(note).array();
    }

    boolean drainsList() {
        return n < 5;
    }

    /** An order that only tells the time sets no timer. */
    boolean setsTimer() {
        return id >= 0;
    }
}
