package bench;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;

/**
 * JSON through Jackson's streaming API, so that fields which a job does not read are never turned
 * into objects. It reuses its buffers: give each task its own.
 */
final class Json {
    private static final JsonFactory FACTORY = new JsonFactory().setRootValueSeparator(null);

    interface FieldReader {
        void read(String name, JsonParser value) throws IOException;
    }

    interface FieldsWriter {
        void write(JsonGenerator out) throws IOException;
    }

    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    private final JsonGenerator generator;

    Json() {
        try {
            generator = FACTORY.createGenerator(buffer);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static void read(byte[] object, FieldReader reader) {
        try (JsonParser parser = FACTORY.createParser(object)) {
            parser.nextToken();
            readFields(parser, reader);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static void readFields(JsonParser parser, FieldReader reader) throws IOException {
        for (String name; (name = parser.nextFieldName()) != null; ) {
            parser.nextToken();
            reader.read(name, parser);
        }
    }

    byte[] write(FieldsWriter fields) {
        try {
            buffer.reset();
            generator.writeStartObject();
            fields.write(generator);
            generator.writeEndObject();
            generator.flush();
            return buffer.toByteArray();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
