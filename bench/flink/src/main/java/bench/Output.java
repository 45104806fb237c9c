package bench;

/** A record for the sink. Flink takes it for a POJO. */
public final class Output {
    public byte[] key, value;

    public Output() {}

    Output(byte[] key, byte[] value) {
        this.key = key;
        this.value = value;
    }
}
