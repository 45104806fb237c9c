package bench;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.CompressionType;
import org.rocksdb.DataBlockIndexType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/** Tunes every store for point reads, within one bound on memory. */
public final class RocksSettings implements RocksDBConfigSetter {
    static {
        RocksDB.loadLibrary();
    }

    private static final long MEMORY = Run.ROCKSDB_MIB << 20;
    private static final Cache CACHE = new LRUCache(MEMORY);
    private static final WriteBufferManager WRITE_BUFFERS = new WriteBufferManager(MEMORY / 2, CACHE);

    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
        // The table that Streams hands over already has a bloom filter.
        BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
        table.setBlockCache(CACHE);
        table.setDataBlockIndexType(DataBlockIndexType.kDataBlockBinaryAndHash);
        options.setTableFormatConfig(table);
        options.setWriteBufferManager(WRITE_BUFFERS);
        options.setWriteBufferSize(Long.parseLong((String) settings.getOrDefault("rocksdb.write.buffer.mib", "16")) << 20);
        options.setMemtableWholeKeyFiltering(true);
        options.setMemtablePrefixBloomSizeRatio(0.02);
        options.setCompressionType(CompressionType.NO_COMPRESSION);
    }

    /** The cache and the write buffers are shared, so they outlive any one store. */
    @Override
    public void close(String store, Options options) {}
}
