package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** The jobs on orders, which the harness's models define. */
final class OrderJobs {
    private OrderJobs() {}

    static DataStream<Output> build(StreamExecutionEnvironment env) {
        Job job = switch (Run.JOB) {
            case "totals", "avro" -> new Totals();
            case "notes" -> new Notes();
            case "dedupe" -> new Dedupe();
            case "list" -> new ListAppends();
            case "map" -> new MapUpdates();
            case "timers" -> new Timers();
            default -> throw new IllegalArgumentException("there is no job " + Run.JOB);
        };
        WatermarkStrategy<Order> watermarks = job instanceof Timers
                ? WatermarkStrategy.<Order>forMonotonousTimestamps().withTimestampAssigner((order, kafkaTime) -> order.ts)
                : WatermarkStrategy.noWatermarks();
        DataStream<Order> orders = FlinkJob.source(env, Order.class, watermarks, record -> {
            Order order = Order.of(record.value());
            order.key = new String(record.key(), UTF_8);
            return order;
        });
        // On the heap, the clean-up of a map with a TTL would go through all of it at each access.
        KeySelector<Order, String> key = job instanceof Dedupe ? order -> order.key + "/" + order.id : order -> order.key;
        return FlinkJob.byKey(orders, key, Types.STRING).process(job);
    }

    private abstract static class Job extends KeyedProcessFunction<String, Order, Output> {
        transient Answers answers;

        @Override
        public void open(OpenContext context) {
            answers = new Answers();
            declare();
        }

        void declare() {}

        /** Gives null if the order has no output. */
        abstract byte[] answer(Order order, Context context) throws Exception;

        @Override
        public void processElement(Order order, Context context, Collector<Output> out) throws Exception {
            byte[] answer = answer(order, context);
            if (answer != null) {
                out.collect(new Output(order.key.getBytes(UTF_8), answer));
            }
        }
    }

    private static final class Totals extends Job {
        private transient ValueState<long[]> state;

        @Override
        void declare() {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("totals", FlinkJob.LONGS));
        }

        @Override
        byte[] answer(Order order, Context context) throws Exception {
            long[] totals = state.value();
            if (totals == null) {
                totals = new long[2];
            }
            totals[0]++;
            totals[1] += order.n;
            state.update(totals);
            return answers.totals(order.id, totals[0], totals[1]);
        }
    }

    /** Keeps the count, the sum and the note in one value, which takes one read and one write. */
    private static final class Notes extends Job {
        private transient ValueState<byte[]> state;

        @Override
        void declare() {
            state = getRuntimeContext().getState(
                    new ValueStateDescriptor<>("totals", PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO));
        }

        @Override
        byte[] answer(Order order, Context context) throws Exception {
            byte[] totals = order.addTo(state.value());
            state.update(totals);
            return answers.totals(order.id, Longs.at(totals, 0), Longs.at(totals, 1));
        }
    }

    private static final class Dedupe extends Job {
        private transient ValueState<Boolean> seen;

        @Override
        void declare() {
            var descriptor = new ValueStateDescriptor<>("seen", Types.BOOLEAN);
            descriptor.enableTimeToLive(StateTtlConfig.newBuilder(Duration.ofMillis(Order.TTL_MS))
                    .cleanupIncrementally(1, false)
                    .build());
            seen = getRuntimeContext().getState(descriptor);
        }

        @Override
        byte[] answer(Order order, Context context) throws Exception {
            if (seen.value() != null) {
                return null;
            }
            seen.update(true);
            return answers.id(order.id);
        }
    }

    private static final class ListAppends extends Job {
        private transient ListState<Long> list;

        @Override
        void declare() {
            list = getRuntimeContext().getListState(new ListStateDescriptor<>("list", Types.LONG));
        }

        @Override
        byte[] answer(Order order, Context context) throws Exception {
            if (!order.drainsList()) {
                list.add(order.n);
                return null;
            }
            long count = 1, sum = order.n;
            for (long n : list.get()) {
                count++;
                sum += n;
            }
            list.clear();
            return answers.totals(order.id, count, sum);
        }
    }

    private static final class MapUpdates extends Job {
        private transient MapState<Long, Long> counts;

        @Override
        void declare() {
            counts = getRuntimeContext().getMapState(new MapStateDescriptor<>("counts", Types.LONG, Types.LONG));
        }

        @Override
        byte[] answer(Order order, Context context) throws Exception {
            Long stored = counts.get(order.n);
            long count = stored == null ? 1 : stored + 1;
            counts.put(order.n, count);
            return answers.count(order.id, count);
        }
    }

    private static final class Timers extends Job {
        @Override
        byte[] answer(Order order, Context context) {
            if (order.setsTimer()) {
                context.timerService().registerEventTimeTimer(order.ts + Order.TIMER_DELAY_MS);
            }
            return null;
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Output> out) {
            out.collect(new Output(context.getCurrentKey().getBytes(UTF_8), answers.due(time)));
        }
    }
}
