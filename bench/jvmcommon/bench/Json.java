package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.SerializableString;
import com.fasterxml.jackson.core.io.SerializedString;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;

/**
 * The job's JSON, through Jackson's streaming API, so that fields which the job does not read are
 * never turned into objects. It reuses its buffers: give each task its own.
 */
final class Json {
    private static final JsonFactory FACTORY = new JsonFactory().setRootValueSeparator(null);
    private static final SerializableString ID = new SerializedString("id");
    private static final SerializableString COUNT = new SerializedString("count");
    private static final SerializableString SUM = new SerializedString("sum");

    /** The fields of the input that was read last. */
    long id, n;
    /** Empty unless the job keeps notes. */
    byte[] note = {};

    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    private final JsonGenerator generator;

    Json() {
        try {
            generator = FACTORY.createGenerator(buffer);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    void read(byte[] input) {
        try (JsonParser parser = FACTORY.createParser(input)) {
            parser.nextToken();
            for (String name; (name = parser.nextFieldName()) != null; ) {
                parser.nextToken();
                switch (name) {
                    case "id" -> id = parser.getLongValue();
                    case "n" -> n = parser.getLongValue();
                    case "note" -> {
                        if (Run.KEEP_NOTE) {
                            note = parser.getText().getBytes(UTF_8);
                        }
                    }
                    default -> parser.skipChildren();
                }
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    byte[] write(long id, long count, long sum) {
        try {
            buffer.reset();
            generator.writeStartObject();
            generator.writeFieldName(ID);
            generator.writeNumber(id);
            generator.writeFieldName(COUNT);
            generator.writeNumber(count);
            generator.writeFieldName(SUM);
            generator.writeNumber(sum);
            generator.writeEndObject();
            generator.flush();
            return buffer.toByteArray();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
