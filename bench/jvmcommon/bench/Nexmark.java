package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.stream.IntStream;

/** What the peers' Nexmark queries share: accumulators, as arrays of longs, and results. Give each task its own. */
final class Nexmark {
    static final long WINDOW_MS = 10_000, SLIDE_MS = 2000;

    private final Json json = new Json();

    /** A best is a score, and then the items that have it. */
    static long[] better(long[] a, long[] b) {
        return a[0] == b[0] ? Longs.join(a, b, 1) : a[0] > b[0] ? a : b;
    }

    static long[] bestOf(Event bid) {
        return new long[] {bid.price, bid.auction, bid.bidder};
    }

    /** An activity is a count of auctions, and then, if the person joined, their name padded with zeros. */
    static long[] activityOf(Event event) {
        if (event.isAuction) {
            return new long[] {1};
        }
        byte[] name = event.name.getBytes(UTF_8);
        return Longs.join(new long[1], Longs.of(Arrays.copyOf(name, name.length + 8)), 0);
    }

    /** Adds element by element, where the shorter is taken to end in zeros. */
    static long[] add(long[] a, long[] b) {
        long[] sums = Arrays.copyOf(a, Math.max(a.length, b.length));
        for (int i = 0; i < b.length; i++) {
            sums[i] += b[i];
        }
        return sums;
    }

    byte[] localItem(long person, String name, String city, String state, long auction) {
        return json.write(out -> {
            out.writeObjectFieldStart("seller");
            out.writeNumberField("id", person);
            out.writeStringField("name", name);
            out.writeStringField("city", city);
            out.writeStringField("state", state);
            out.writeEndObject();
            out.writeNumberField("auction", auction);
        });
    }

    byte[] hotItems(long end, long[] best) {
        long[] auctions = Arrays.stream(best).skip(1).sorted().toArray();
        return json.write(out -> {
            out.writeNumberField("end", end);
            out.writeNumberField("bids", best[0]);
            out.writeFieldName("auctions");
            out.writeArray(auctions, 0, auctions.length);
        });
    }

    byte[] highestBids(long end, long[] best) {
        var bids = IntStream.range(0, best.length / 2)
                .mapToObj(i -> Arrays.copyOfRange(best, 2 * i + 1, 2 * i + 3))
                .sorted(Arrays::compare)
                .toList();
        return json.write(out -> {
            out.writeNumberField("end", end);
            out.writeArrayFieldStart("bids");
            for (long[] bid : bids) {
                out.writeStartObject();
                out.writeNumberField("auction", bid[0]);
                out.writeNumberField("bidder", bid[1]);
                out.writeNumberField("price", best[0]);
                out.writeEndObject();
            }
            out.writeEndArray();
        });
    }

    /** Gives null unless the person both joined and sold. */
    byte[] newSeller(long end, long person, long[] activity) {
        if (activity[0] == 0 || activity.length == 1) {
            return null;
        }
        String name = new String(Longs.bytes(Arrays.copyOfRange(activity, 1, activity.length)), UTF_8);
        return json.write(out -> {
            out.writeNumberField("end", end);
            out.writeNumberField("person", person);
            out.writeStringField("name", name.substring(0, name.indexOf(0)));
        });
    }

    byte[] session(long bidder, long start, long end, long bids) {
        return json.write(out -> {
            out.writeNumberField("bidder", bidder);
            out.writeNumberField("start", start);
            out.writeNumberField("end", end);
            out.writeNumberField("bids", bids);
        });
    }
}
