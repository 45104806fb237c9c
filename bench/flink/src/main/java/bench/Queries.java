package bench;

import java.io.Serializable;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.*;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.*;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.RichWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.*;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Nexmark's queries, in Flink's own windows, each of which keeps only an accumulator. */
final class Queries {
    private static final Duration WINDOW = Duration.ofMillis(Nexmark.WINDOW_MS), SLIDE = Duration.ofMillis(Nexmark.SLIDE_MS);

    private Queries() {}

    static DataStream<Output> build(StreamExecutionEnvironment env) {
        WatermarkStrategy<Event> watermarks = Run.JOB.equals("q3")
                ? WatermarkStrategy.noWatermarks()
                : WatermarkStrategy.<Event>forBoundedOutOfOrderness(Duration.ofMillis(Event.MAX_DELAY_MS))
                        .withTimestampAssigner((event, kafkaTime) -> event.time);
        DataStream<Event> events = FlinkJob.source(env, Event.class, watermarks, record -> Event.of(record.value()));
        return switch (Run.JOB) {
            case "q3" -> by(events.filter(Event::isLocal), Event::person).process(new Join());
            case "q5" -> {
                // Sliding windows over the bids themselves would update five states for each.
                ReduceFunction<long[]> count = (a, b) -> new long[] {a[0] + b[0], a[1]};
                var panes = by(bids(events, bid -> new long[] {1, bid.auction}), a -> a[1])
                        .window(TumblingEventTimeWindows.of(SLIDE)).reduce(count);
                var counts = by(panes, a -> a[1]).window(SlidingEventTimeWindows.of(WINDOW, SLIDE)).reduce(count);
                yield best(counts, SLIDE, (out, key, window, best) -> out.hotItems(window.getEnd(), best));
            }
            case "q7" -> best(bids(events, Nexmark::bestOf), WINDOW, (out, key, window, best) -> out.highestBids(window.getEnd(), best));
            case "q8" -> by(events.filter(event -> event.isPerson || event.isAuction), Event::person)
                    .window(TumblingEventTimeWindows.of(WINDOW))
                    .aggregate(new Activity(), new Results((out, person, window, a) -> out.newSeller(window.getEnd(), person, a)));
            case "q11" -> by(bids(events, bid -> new long[] {1, bid.bidder}), a -> a[1])
                    .window(EventTimeSessionWindows.withGap(WINDOW))
                    .reduce((a, b) -> new long[] {a[0] + b[0], a[1]},
                            new Results((out, bidder, window, a) -> out.session(bidder, window.getStart(), window.getEnd(), a[0])));
            default -> throw new IllegalArgumentException("there is no query " + Run.JOB);
        };
    }

    private static <T> KeyedStream<T, Long> by(DataStream<T> stream, KeySelector<T, Long> key) {
        return FlinkJob.byKey(stream, key, Types.LONG);
    }

    private static DataStream<long[]> bids(DataStream<Event> events, MapFunction<Event, long[]> accumulator) {
        return events.filter(event -> event.isBid).map(accumulator, FlinkJob.LONGS);
    }

    /** One key serves in place of windowAll, which always shuffles. */
    private static DataStream<Output> best(DataStream<long[]> scores, Duration size, Format format) {
        return by(scores, score -> 0L).window(TumblingEventTimeWindows.of(size)).reduce(Nexmark::better, new Results(format));
    }

    private interface Format extends Serializable {
        /** Gives null if the window has no result. */
        byte[] of(Nexmark out, long key, TimeWindow window, long[] accumulator);
    }

    private static final class Results extends RichWindowFunction<long[], Output, Long, TimeWindow> {
        private final Format format;
        private transient Nexmark nexmark;

        Results(Format format) {
            this.format = format;
        }

        @Override
        public void open(OpenContext context) {
            nexmark = new Nexmark();
        }

        @Override
        public void apply(Long key, TimeWindow window, Iterable<long[]> accumulator, Collector<Output> out) {
            byte[] value = format.of(nexmark, key, window, accumulator.iterator().next());
            if (value != null) {
                out.collect(new Output(Longs.bytes(key), value));
            }
        }
    }

    private static final class Activity implements AggregateFunction<Event, long[], long[]> {
        @Override
        public long[] createAccumulator() {
            return new long[1];
        }

        @Override
        public long[] add(Event event, long[] activity) {
            return merge(activity, Nexmark.activityOf(event));
        }

        @Override
        public long[] merge(long[] a, long[] b) {
            return Nexmark.add(a, b);
        }

        @Override
        public long[] getResult(long[] activity) {
            return activity;
        }
    }

    /** Holds an auction until its seller comes. */
    private static final class Join extends KeyedProcessFunction<Long, Event, Output> {
        private transient ValueState<Tuple3<String, String, String>> seller;
        private transient ListState<Long> waiting;
        private transient Nexmark nexmark;

        @Override
        public void open(OpenContext context) {
            seller = getRuntimeContext().getState(
                    new ValueStateDescriptor<>("seller", Types.TUPLE(Types.STRING, Types.STRING, Types.STRING)));
            waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Types.LONG));
            nexmark = new Nexmark();
        }

        @Override
        public void processElement(Event event, Context context, Collector<Output> out) throws Exception {
            var person = event.isPerson ? Tuple3.of(event.name, event.city, event.state) : seller.value();
            if (person == null) {
                waiting.add(event.id);
            } else if (event.isAuction) {
                out.collect(item(event.seller, person, event.id));
            } else {
                seller.update(person);
                for (long auction : waiting.get()) {
                    out.collect(item(event.id, person, auction));
                }
                waiting.clear();
            }
        }

        private Output item(long id, Tuple3<String, String, String> person, long auction) {
            return new Output(Longs.bytes(id), nexmark.localItem(id, person.f0, person.f1, person.f2, auction));
        }
    }
}
