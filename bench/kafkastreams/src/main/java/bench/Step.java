package bench;

import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.state.*;

/** A processor of bytes, with one store. Keys stay bytes, as no job looks inside them. */
abstract class Step extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    KeyValueStore<byte[], byte[]> store;
    private final String storeName;

    Step(String storeName) {
        this.storeName = storeName;
    }

    static StoreBuilder<?> store(String name) {
        var supplier = StreamsJob.inMemory ? Stores.inMemoryKeyValueStore(name) : Stores.persistentKeyValueStore(name);
        return StreamsJob.cached(Stores.keyValueStoreBuilder(supplier, Serdes.ByteArray(), Serdes.ByteArray()));
    }

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
        super.init(context);
        store = context.getStateStore(storeName);
    }

    /** Unlike the store's delete, this does not read the entry first. */
    void remove(byte[] key) {
        store.put(key, null);
    }
}
