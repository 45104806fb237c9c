<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of the cluster that scripts/hdfs.sh runs. Nothing is compiled. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>weir</groupId>
  <artifactId>hdfs-cluster</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <!-- First, so that its version of slf4j-api is the one chosen. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.20</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-client-minicluster</artifactId>
      <version>3.5.0</version>
    </dependency>
  </dependencies>
</project>
