# The stock service:  docker build --tag weir .
# A job of your own:  docker build --tag my-job --build-context job=/path/to/module --build-arg PACKAGE=. .

# The module to build, unless --build-context replaces this stage.
FROM scratch AS job
COPY . /

FROM mambaorg/micromamba:2 AS micromamba

FROM golang:1.27-bookworm AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install --yes --no-install-recommends patchelf
WORKDIR /weir
COPY scripts/lib.sh scripts/rocksdb.sh scripts/
RUN scripts/rocksdb.sh
COPY . .
COPY --from=job / /job
# The folder of the main package, within that module.
ARG PACKAGE=cmd/processor
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go mod edit -C /job -replace github.com/weir/weir=/weir && \
    GOFLAGS='-mod=mod -buildvcs=false' make dist JOB="/job/$PACKAGE" && \
    mkdir /out && tar --extract --file dist/weir-*.tar.gz --strip-components=1 --directory /out

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out /opt/weir
RUN useradd --uid 65532 --user-group --home-dir /var/lib/weir --no-create-home --shell /usr/sbin/nologin weir && \
    install --directory --owner weir --group weir /var/lib/weir
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV WEIR_HTTP_ADDR=:8080 WEIR_STATE_DIR=/var/lib/weir/state
VOLUME /var/lib/weir
EXPOSE 8080
ENTRYPOINT ["/opt/weir/bin/processor"]
