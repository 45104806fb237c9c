import java.io.File;
import java.io.OutputStream;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;

/** A standby namenode, an active one and a datanode, on free ports of 127.0.0.1. */
public class Cluster {
  public static void main(String[] args) {
    try {
      var conf = new HdfsConfiguration();
      // Small limits, so that small tests exceed a block and a page.
      conf.set("dfs.blocksize", "1m");
      conf.set("dfs.ls.limit", "10");
      // As in a busy cluster, the namenode hears of blocks late.
      conf.set("dfs.blockreport.incremental.intervalMsec", "50");
      var cluster =
          new MiniDFSCluster.Builder(conf, new File(args[0], "data"))
              .nnTopology(MiniDFSNNTopology.simpleHATopology())
              .build();
      cluster.transitionToActive(1);
      cluster.waitActive();
      System.out.printf(
          "namenodes=127.0.0.1:%d,127.0.0.1:%d%n",
          cluster.getNameNodePort(0), cluster.getNameNodePort(1));
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (Throwable e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(1); // Hadoop's threads would keep it running
  }
}
