package bench;

import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.SerializableString;
import com.fasterxml.jackson.core.io.SerializedString;
import java.io.IOException;

/** Writes the outputs of the jobs on orders. Give each task its own. */
final class Answers {
    private static final SerializableString ID = new SerializedString("id"), COUNT = new SerializedString("count"),
            SUM = new SerializedString("sum"), DUE = new SerializedString("due");

    private final Json json = new Json();

    byte[] id(long id) {
        return json.write(out -> field(out, ID, id));
    }

    byte[] due(long time) {
        return json.write(out -> field(out, DUE, time));
    }

    byte[] count(long id, long count) {
        return json.write(out -> {
            field(out, ID, id);
            field(out, COUNT, count);
        });
    }

    byte[] totals(long id, long count, long sum) {
        if (Run.IS_AVRO) {
            return Avro.OF_THREAD.get().totals(id, count, sum);
        }
        return json.write(out -> {
            field(out, ID, id);
            field(out, COUNT, count);
            field(out, SUM, sum);
        });
    }

    private static void field(JsonGenerator out, SerializableString name, long value) throws IOException {
        out.writeFieldName(name);
        out.writeNumber(value);
    }
}
