package bench;

import java.nio.ByteBuffer;
import java.util.Arrays;

/** Big-endian longs, which sort as numbers if none is negative. */
final class Longs {
    private Longs() {}

    static byte[] bytes(long... longs) {
        return append(new byte[0], longs);
    }

    static byte[] append(byte[] prefix, long... longs) {
        ByteBuffer buffer = ByteBuffer.allocate(prefix.length + 8 * longs.length).put(prefix);
        for (long value : longs) {
            buffer.putLong(value);
        }
        return buffer.array();
    }

    static long at(byte[] bytes, int index) {
        return ByteBuffer.wrap(bytes).getLong(8 * index);
    }

    static long[] of(byte[] bytes) {
        long[] longs = new long[bytes.length / 8];
        for (int i = 0; i < longs.length; i++) {
            longs[i] = at(bytes, i);
        }
        return longs;
    }

    /** Joins a and what b has from an index on. */
    static long[] join(long[] a, long[] b, int from) {
        long[] both = Arrays.copyOf(a, a.length + b.length - from);
        System.arraycopy(b, from, both, a.length, b.length - from);
        return both;
    }
}
