# Two processors that share the demo's pipeline, with a broker and a stream of readings:
#
#   docker compose up --build --detach --wait
#   docker compose --profile monitoring up --detach   # adds Prometheus and Grafana
#   docker compose --profile monitoring down --volumes
#
# See docs/deployment.md.
name: weir

x-processor: &processor
  build: .
  depends_on:
    topics: {condition: service_completed_successfully}
  restart: unless-stopped
  stop_grace_period: 1m
  mem_limit: 512m
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  configs:
    - {source: pipeline, target: /etc/weir/pipeline.yaml}
  healthcheck:
    # The image has no HTTP client.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/8080 && printf 'GET /readyz HTTP/1.0\r\nHost:localhost\r\n\r\n' >&3 && head -n 1 <&3 | grep -q ' 200 '
    interval: 5s
    start_period: 2m

x-settings: &settings
  WEIR_BROKERS: kafka:9092
  WEIR_APP_ID: maxima
  WEIR_PIPELINE_FILE: /etc/weir/pipeline.yaml
  WEIR_STATE_DIR: /var/lib/weir/state
  WEIR_STANDBY_REPLICAS: 1
  WEIR_HTTP_ADDR: ":8080"
  # State can be queried only if you set this.
  WEIR_HTTP_TOKEN: ${WEIR_HTTP_TOKEN:-}

services:
  kafka:
    # Its settings match scripts/kafka/server.properties.
    image: &kafka apache/kafka:4.4.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:19092:19092"
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INTERNAL://:9092,CONTROLLER://:9093,HOST://:19092
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:9092,HOST://127.0.0.1:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 4
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: 1000
      KAFKA_LOG_CLEANER_BACKOFF_MS: 1000
      KAFKA_LOG_RETENTION_CHECK_INTERVAL_MS: 1000
      KAFKA_LOG_SEGMENT_DELETE_DELAY_MS: 1000
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:9092"]
      interval: 5s
      timeout: 15s
      retries: 20

  topics:
    image: *kafka
    depends_on:
      kafka: {condition: service_healthy}
    entrypoint: [bash, /scripts/topics.sh, "kafka:9092", readings, maxima]
    command: []
    volumes: ["./compose:/scripts:ro"]

  generator:
    image: *kafka
    restart: unless-stopped
    depends_on:
      topics: {condition: service_completed_successfully}
    init: true
    entrypoint: [bash, /scripts/generate.sh, "kafka:9092", readings]
    command: []
    volumes: ["./compose:/scripts:ro"]

  processor-1:
    <<: *processor
    environment:
      <<: *settings
      WEIR_INSTANCE_ID: processor-1
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["state-1:/var/lib/weir"]

  processor-2:
    <<: *processor
    environment:
      <<: *settings
      WEIR_INSTANCE_ID: processor-2
    ports: ["127.0.0.1:8082:8080"]
    volumes: ["state-2:/var/lib/weir"]

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone who reaches the port may look, and there is no account to log in to.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/weir.json
    volumes:
      - ./compose/grafana-datasources.yaml:/etc/grafana/provisioning/datasources/weir.yaml:ro
      - ./compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/weir.yaml:ro
      - ./helm/files/dashboard.json:/etc/grafana/dashboards/weir.json:ro

configs:
  pipeline:
    file: examples/demo/pipeline.yaml

volumes:
  kafka:
  state-1:
  state-2:
