package bench;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/**
 * Orders and totals in the schema registry's wire format, with the harness's schemas and IDs. It
 * drives Avro's decoder and encoder by hand, which spares a record object and the unread fields.
 */
final class Avro {
    static final ThreadLocal<Avro> OF_THREAD = ThreadLocal.withInitial(Avro::new);

    private static final byte[] ORDER_HEADER = {0, 0, 0, 0, 1}, TOTALS_HEADER = {0, 0, 0, 0, 2};

    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    private final BinaryEncoder encoder = EncoderFactory.get().binaryEncoder(buffer, null);
    private BinaryDecoder decoder;

    void read(byte[] value, Order order) {
        int header = ORDER_HEADER.length;
        if (!Arrays.equals(value, 0, header, ORDER_HEADER, 0, header)) {
            throw new IllegalArgumentException("the record has another schema");
        }
        decoder = DecoderFactory.get().binaryDecoder(value, header, value.length - header, decoder);
        try {
            order.id = decoder.readLong();
            decoder.skipString();
            order.n = decoder.readLong();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    byte[] totals(long id, long count, long sum) {
        try {
            buffer.reset();
            encoder.writeFixed(TOTALS_HEADER);
            encoder.writeLong(id);
            encoder.writeLong(count);
            encoder.writeLong(sum);
            encoder.flush();
            return buffer.toByteArray();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
