apiVersion: v2
name: weir
description: One Weir application, which is a stateful stream processor for Kafka.
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
