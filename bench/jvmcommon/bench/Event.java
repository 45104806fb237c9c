package bench;

import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;

/** A Nexmark event, flattened. Its fields are public so that Flink takes it for a POJO. */
public final class Event implements Json.FieldReader {
    static final long MAX_DELAY_MS = 1000;

    public boolean isPerson, isAuction, isBid;
    public long time, id, seller, category, auction, bidder, price;
    public String name, city, state;

    static Event of(byte[] value) {
        Event event = new Event();
        Json.read(value, event);
        return event;
    }

    @Override
    public void read(String field, JsonParser value) throws IOException {
        if (value.isExpectedStartObjectToken()) {
            isPerson = field.equals("person");
            isAuction = field.equals("auction");
            isBid = field.equals("bid");
            Json.readFields(value, this);
            return;
        }
        switch (field) {
            case "time" -> time = value.getLongValue();
            case "id" -> id = value.getLongValue();
            case "seller" -> seller = value.getLongValue();
            case "category" -> category = value.getLongValue();
            case "auction" -> auction = value.getLongValue();
            case "bidder" -> bidder = value.getLongValue();
            case "price" -> price = value.getLongValue();
            case "name" -> name = value.getText();
            case "city" -> city = value.getText();
            case "state" -> state = value.getText();
            default -> value.skipChildren();
        }
    }

    /** The key that brings a person and their auctions together. */
    long person() {
        return isPerson ? id : seller;
    }

    /** Query 3's filter. */
    boolean isLocal() {
        return isPerson ? state.equals("OR") || state.equals("ID") || state.equals("CA") : isAuction && category == 10;
    }
}
